package differential;

import java.util.Arrays;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;

/** What was sent, how it ended, what was excused and what was not. */
final class Tally {
  private static final String SUCCESS = "ok";

  int calls;
  int successes;
  int checks;
  int trees;
  int roundsCutShort;

  private final Map<String, Map<String, Integer>> outcomes = new TreeMap<>();
  private final Map<String, Integer> excused = new TreeMap<>();
  /** The first of each kind. */
  private final Map<String, String> mismatches = new LinkedHashMap<>();

  void count(Pair.Exchange exchange) {
    Answer answer = exchange.apache();
    boolean isRefusal = Boolean.FALSE.equals(answer.value) && exchange.call().is("rename", "delete", "setReplication");
    String outcome = answer.failed() ? answer.failure.replace("Exception", "") : isRefusal ? "false" : SUCCESS;
    outcomes.computeIfAbsent(exchange.call().method(), method -> new TreeMap<>()).merge(outcome, 1, Integer::sum);
    calls++;
    successes += outcome.equals(SUCCESS) ? 1 : 0;
  }

  void excuse(String difference) {
    excused.merge(difference, 1, Integer::sum);
  }

  void mismatch(long seed, Pair.Exchange exchange, History history) {
    String ours = exchange.staddle().toString();
    String theirs = exchange.apache().toString();
    int split = !exchange.bothSucceeded() ? 0 : Arrays.mismatch(ours.toCharArray(), theirs.toCharArray());
    // The field in which the two part tells one kind of mismatch from another.
    String field = theirs.substring(0, Math.max(0, split)).replaceFirst("(?s).*?(\\w*)=[^=]*$", "$1");
    String kind = List.of(exchange.call().method(), exchange.staddle().failure, exchange.apache().failure, field).toString();
    int from = Math.max(0, split - 300);
    String report = String.format("Seed %d, after %d calls: %s%n  Staddle: %s%n  Apache:  %s%n%s",
        seed, history.next(), brief(exchange.call().toString(), 300), brief(ours.substring(from), 600),
        brief(theirs.substring(from), 600), history.around(exchange.call().paths()));
    // The log has them all.
    System.err.println(report + "\n");
    mismatches.putIfAbsent(kind, report);
  }

  List<String> mismatches() {
    return List.copyOf(mismatches.values());
  }

  static String brief(String text, int most) {
    String line = text.replace("\n", "\\n");
    return line.length() <= most ? line : line.substring(0, most) + "...";
  }

  @Override
  public String toString() {
    var text = new StringBuilder(String.format("%-30s%7s%7s  %s%n", "Call", "sent", SUCCESS, "other outcomes"));
    outcomes.forEach((method, counts) -> {
      var others = new TreeMap<>(counts);
      int sent = others.values().stream().mapToInt(Integer::intValue).sum();
      Integer succeeded = others.remove(SUCCESS);
      text.append(String.format("%-30s%7d%7d  %s%n", method, sent, succeeded == null ? 0 : succeeded, others));
    });
    excused.forEach((difference, count) -> text.append(String.format("Excused %5d times: %s%n", count, difference)));
    return text + String.format("%d calls, of which %d succeeded; %d whole trees and %d further answers compared; %d rounds cut short",
        calls, successes, trees, checks, roundsCutShort);
  }
}
