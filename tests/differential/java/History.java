package differential;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.HashSet;
import java.util.List;
import java.util.Set;

/** A round's calls, to explain a mismatch. */
final class History {
  private static final int MOST_LINES = 25;

  private final List<Pair.Exchange> exchanges = new ArrayList<>();

  int next() {
    return exchanges.size();
  }

  void add(Pair.Exchange exchange) {
    exchanges.add(exchange);
  }

  /** The last changes at, above and below these paths, and at the names that they had before. */
  String around(List<String> paths) {
    Set<String> concerned = new HashSet<>(paths.stream().map(Name::live).toList());
    Deque<String> lines = new ArrayDeque<>();
    for (int number = exchanges.size() - 1; number >= 0 && lines.size() < MOST_LINES; number--) {
      Pair.Exchange past = exchanges.get(number);
      boolean isRelated = past.call().paths().stream()
          .anyMatch(path -> concerned.stream().anyMatch(own -> Name.isWithin(path, own) || Name.isWithin(own, path)));
      boolean wasChange = Side.mayChange(past.call()) && (!past.apache().failed() || number == exchanges.size() - 1);
      if (wasChange && (isRelated || past.call().is("release"))) {
        lines.addFirst("    " + number + " " + Tally.brief(past.call() + " -> " + past.apache(), 200));
        if (past.call().is("rename", "rename2")) {
          concerned.addAll(past.call().paths());
        }
      }
    }
    return String.join("\n", lines);
  }
}
