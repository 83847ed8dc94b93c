package differential;

import java.util.Objects;
import java.util.regex.MatchResult;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import java.util.stream.Stream;

/** Apache locates a snapshot's file with its blocks as they are now, which may reach past its length. */
final class SnapshotBlocks {
  private static final Pattern LOCATED = Pattern.compile("\\{length=(\\d+) open=false blocks=\\[([^]]*)] last=(\\d\\S+) complete=true}");

  private SnapshotBlocks() {}

  /** The answer without the bytes that lie past each file's length. */
  static String cutToLength(Call call, String text) {
    long offset = call.is("getBlockLocations") ? (long) call.arguments()[1] : 0;
    return call.reachesSnapshot() ? LOCATED.matcher(text).replaceAll(file -> cutFile(file, offset)) : text;
  }

  private static String cutFile(MatchResult file, long offset) {
    long length = Long.parseLong(file.group(1));
    String blocks = Stream.of(file.group(2).split(", "))
        .filter(block -> !block.isEmpty() && offset < length)
        .map(block -> cutBlock(block, length))
        .filter(Objects::nonNull)
        .collect(Collectors.joining(", "));
    String last = cutBlock(file.group(3), length);
    return "{length=" + length + " open=false blocks=[" + blocks + "] last=" + last + " complete=" + (last != null) + "}";
  }

  /** Null if nothing is left of it. */
  private static String cutBlock(String block, long length) {
    String[] parts = block.split("[+x]");
    long size = Math.min(Long.parseLong(parts[1]), length - Long.parseLong(parts[0]));
    return size > 0 ? parts[0] + "+" + size + "x" + parts[2] : null;
  }
}
