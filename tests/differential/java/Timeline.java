package differential;

import java.util.TreeMap;

/**
 * Turns a time that a NameNode read from its clock into the number of the call that set it. No two
 * calls that may set a time share a millisecond.
 */
final class Timeline {
  /** Times that the calls name are before this, and stand for themselves. */
  static final long CLOCK_FROM = 1_000_000_000_000L;

  private final TreeMap<Long, Integer> starts = new TreeMap<>();
  private long lastEnd;

  void begin(int number) {
    while (System.currentTimeMillis() <= lastEnd) {
      Thread.onSpinWait();
    }
    starts.put(System.currentTimeMillis(), number);
  }

  void end() {
    lastEnd = System.currentTimeMillis();
  }

  void clear() {
    starts.clear();
  }

  String describe(long time) {
    if (time < CLOCK_FROM) {
      return Long.toString(time);
    }
    var start = starts.floorEntry(time);
    return start == null ? "earlier" : "call" + start.getValue();
  }
}
