package differential;

import java.util.List;

/** Storage policies. */
final class PolicyCalls extends Family {
  static final List<String> POLICIES = List.of("HOT", "HOT", "WARM", "WARM", "COLD", "ONE_SSD", "ONE_SSD", "ALL_SSD",
      "all_ssd", "ALL_NVDIMM", "LAZY_PERSIST", "PROVIDED", "TEPID");

  PolicyCalls(Choices choose) {
    super(choose);
    add(14, () -> on(choose.live(), "setStoragePolicy", choose.among(POLICIES)));
    add(5, () -> on(choose.live(), "unsetStoragePolicy"));
    add(6, () -> on(choose.visible(), "getStoragePolicy"));
    add(1, () -> new Call(choose.among(Choices.USERS), "getStoragePolicies"));
  }
}
