package differential;

import static org.apache.hadoop.hdfs.protocol.HdfsConstants.QUOTA_DONT_SET;
import static org.apache.hadoop.hdfs.protocol.HdfsConstants.QUOTA_RESET;

import java.util.List;
import org.apache.hadoop.fs.StorageType;

/** Quotas on names, space and storage types, set near what the trees use. */
final class QuotaCalls extends Family {
  QuotaCalls(Choices choose) {
    super(choose);
    add(12, () -> setQuota(limit(40), limit(40_000), null));
    add(4, () -> setQuota(choose.mostly(List.of(QUOTA_DONT_SET), List.of(5L)), limit(20_000), type()));
    add(20, () -> on(choose.percent(80) ? choose.visibleDirectory() : choose.visible(), "getQuotaUsage"));
  }

  private Call setQuota(long names, long space, StorageType type) {
    return on(choose.directory(), "setQuota", names, space, type).as(choose.superuser());
  }

  private long limit(int most) {
    return choose.mostly(List.of(QUOTA_DONT_SET, QUOTA_RESET, 1L + choose.below(most), 1L + choose.below(most)), List.of(0L, -2L));
  }

  private StorageType type() {
    return choose.mostly(List.of(StorageType.DISK, StorageType.SSD, StorageType.ARCHIVE), List.of(StorageType.values()));
  }
}
