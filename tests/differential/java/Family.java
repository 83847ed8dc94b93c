package differential;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Collections;
import java.util.Deque;
import java.util.List;
import java.util.function.Supplier;

/** Makes the calls of one area. A family draws each kind of call as often as its weight says. */
abstract class Family {
  final List<Supplier<Call>> lots = new ArrayList<>();
  /** Calls that come next, before any is drawn. */
  final Deque<Call> sequels = new ArrayDeque<>();
  final Choices choose;

  Family(Choices choose) {
    this.choose = choose;
  }

  final void add(int weight, Supplier<Call> kind) {
    lots.addAll(Collections.nCopies(weight, kind));
  }

  /** A call on a path, by a user who suits it. */
  final Call on(Name name, String method, Object... more) {
    List<Object> arguments = new ArrayList<>(List.of(name));
    Collections.addAll(arguments, more);
    return new Call(choose.userFor(name), method, arguments.toArray());
  }
}
