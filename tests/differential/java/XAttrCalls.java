package differential;

import java.nio.charset.StandardCharsets;
import java.util.EnumSet;
import java.util.List;
import java.util.stream.Stream;
import org.apache.hadoop.fs.XAttr;
import org.apache.hadoop.fs.XAttrSetFlag;
import org.apache.hadoop.hdfs.XAttrHelper;

/** Extended attributes, in every namespace. */
final class XAttrCalls extends Family {
  private static final List<String> NAMES = List.of("user.a", "user.a", "user.a", "user.b", "user.é", "trusted.t");
  private static final List<String> ODD_NAMES = List.of("raw.r", "system.s", "security.s", "user.A", "user.c",
      "user." + "n".repeat(60), "security.hdfs.unreadable.by.superuser");

  /** Where an attribute was last set, and which. */
  private Name lastPath = Name.of("/");
  private String lastName = NAMES.get(0);

  XAttrCalls(Choices choose) {
    super(choose);
    add(30, this::set);
    add(8, () -> on(choose.percent(70) ? lastPath : choose.live(), "removeXAttr", XAttrHelper.buildXAttr(likelyName())));
    add(12, () -> on(choose.percent(50) ? lastPath : choose.visible(), "getXAttrs", choose.percent(60) ? null : some()));
    add(6, () -> on(choose.visible(), "listXAttrs"));
  }

  private Call set() {
    lastPath = choose.percent(25) ? lastPath : choose.live();
    lastName = choose.among(choose.percent(88) ? NAMES : ODD_NAMES);
    byte[] value = choose.percent(15) ? null : "v".repeat(choose.mostly(List.of(0, 1, 5, 20), List.of(63, 64))).getBytes(StandardCharsets.UTF_8);
    EnumSet<XAttrSetFlag> flags = choose.percent(75)
        ? EnumSet.allOf(XAttrSetFlag.class)
        : choose.mostly(List.of(EnumSet.of(XAttrSetFlag.CREATE), EnumSet.of(XAttrSetFlag.REPLACE)), List.of(EnumSet.noneOf(XAttrSetFlag.class)));
    return on(lastPath, "setXAttr", XAttrHelper.buildXAttr(lastName, value), flags);
  }

  private String likelyName() {
    return choose.percent(70) ? lastName : choose.mostly(NAMES, ODD_NAMES);
  }

  private List<XAttr> some() {
    return Stream.generate(this::likelyName).limit(choose.below(3)).map(XAttrHelper::buildXAttr).toList();
  }
}
