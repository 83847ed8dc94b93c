package differential;

import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;
import org.apache.hadoop.fs.ContentSummary;
import org.apache.hadoop.fs.QuotaUsage;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.hdfs.protocol.HdfsConstants;

/** Recognizes where Apache's figures of usage are not Staddle's, on purpose. */
final class UsageDifferences {
  private static final Pattern EXCEEDED = Pattern.compile("[Qq]uota [^/\n]*(/.*) is exceeded");

  boolean hasSnapshots;

  private final Pair pair;

  UsageDifferences(Pair pair) {
    this.pair = pair;
  }

  /** Staddle counts a block that is being written in full, for its types as for its space. */
  boolean byTypeDiffers(Pair.Exchange exchange) {
    return exchange.call().is("getContentSummary", "getQuotaUsage") && agreesBut(exchange, "typeSpace")
        && pair.askApache("listOpenFiles", Name.of(exchange.call().path())) instanceof List<?> open && !open.isEmpty();
  }

  /** What can be reached without {@code .snapshot} must still agree, but for its space. */
  boolean differsInSnapshots(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!hasSnapshots || !call.is("getContentSummary", "getQuotaUsage") || !exchange.bothSucceeded()) {
      return false;
    }
    Pair.Exchange summary = pair.send(new Call(Choices.SUPERUSER, "getContentSummary", call.arguments()));
    String figures = "length|files|directories|snapshot\\w+|names|space|typeSpace" + (call.reachesSnapshot() ? "|\\w+Quota" : "");
    return summary.bothSucceeded() && (!summary.agrees() || call.reachesSnapshot()) && agreesBut(exchange, figures)
        && present(summary.staddle()).equals(present(summary.apache()));
  }

  /** Apache's running count must contradict its own content summary. */
  boolean countHasDrifted(Pair.Exchange exchange) {
    return exchange.call().is("getQuotaUsage") && agreesBut(exchange, "names|space|typeSpace") && hasDrifted(exchange.call().path());
  }

  /** One cluster finds a quota full, where the two count differently for one of the reasons above. */
  boolean quotaIsReachedApart(Pair.Exchange exchange) {
    String failures = exchange.staddle().failure + exchange.apache().failure;
    if (!failures.contains("Quota")) {
      return false;
    } else if (hasSnapshots && failures.matches(".*(DSQuota|StorageType).*")) {
      return true;
    }
    // The root's count keeps the drift of earlier rounds.
    if (fullDirectory(exchange).equals("/") && hasDrifted("/")) {
      return true;
    }
    for (String path : exchange.call().paths()) {
      for (String above = path; above.length() > 1; above = Name.parent(above)) {
        if (hasDrifted(above) && (hasSnapshots || failures.contains("StorageType"))) {
          return true;
        }
      }
    }
    return false;
  }

  /** Each cluster has its own rule for when a move may leave a copy in a snapshot, and so needs room above both ends. */
  boolean isMoveWithinQuota(Pair.Exchange exchange) {
    String full = fullDirectory(exchange);
    return hasSnapshots && exchange.call().is("rename", "rename2") && !full.isEmpty()
        && exchange.call().paths().stream().allMatch(path -> Name.isWithin(path, full));
  }

  /** Apache's NameNode stores what its client would refuse to send. It is cleared again. */
  boolean isQuotaOnMemory(Pair.Exchange exchange) {
    Call call = exchange.call();
    if (!call.is("setQuota") || exchange.apache().failed() || !exchange.staddle().failedWith("IllegalArgumentException", "RAM_DISK")) {
      return false;
    }
    pair.askApache("setQuota", call.arguments()[0], HdfsConstants.QUOTA_DONT_SET, HdfsConstants.QUOTA_RESET, StorageType.RAM_DISK);
    return true;
  }

  /** Both show a type's quota of 0 only while they count some space by type, so it comes and goes with that figure. */
  private static boolean agreesBut(Pair.Exchange exchange, String figures) {
    if (exchange.agreesBut(figures)) {
      return true;
    }
    return exchange.staddle().value instanceof QuotaUsage ours && exchange.apache().value instanceof QuotaUsage theirs
        && ours.isTypeConsumedAvailable() != theirs.isTypeConsumedAvailable() && exchange.agreesBut(figures + "|typeQuota")
        && StorageType.getTypesSupportingQuota().stream()
            .allMatch(type -> Math.max(0, ours.getTypeQuota(type)) == Math.max(0, theirs.getTypeQuota(type)));
  }

  /** The directory whose quota refused the call, or empty. */
  private static String fullDirectory(Pair.Exchange exchange) {
    Matcher refusal = EXCEEDED.matcher(exchange.staddle().message + "\n" + exchange.apache().message);
    return refusal.find() ? refusal.group(1) : "";
  }

  private boolean hasDrifted(String path) {
    return pair.askApache("getQuotaUsage", path) instanceof QuotaUsage counted
        && pair.askApache("getContentSummary", path) instanceof QuotaUsage summed
        && !Answer.usage(counted).equals(Answer.usage(summed));
  }

  private static List<Long> present(Answer answer) {
    ContentSummary summary = (ContentSummary) answer.value;
    return List.of(
        summary.getLength() - summary.getSnapshotLength(),
        summary.getFileCount() - summary.getSnapshotFileCount(),
        summary.getDirectoryCount() - summary.getSnapshotDirectoryCount());
  }
}
