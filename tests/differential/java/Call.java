package differential;

import java.util.Arrays;
import java.util.List;
import java.util.stream.Stream;

/** A method of {@link Client}, or else of ClientProtocol, with its user and its arguments. */
record Call(String user, String method, Object... arguments) {
  /** The plain paths among the arguments. */
  List<String> paths() {
    return Arrays.stream(arguments)
        .flatMap(argument -> argument instanceof Name[] names ? Arrays.stream(names) : Stream.of(argument))
        .filter(Name.class::isInstance)
        .map(name -> ((Name) name).plain())
        .toList();
  }

  String path() {
    return paths().get(0);
  }

  boolean reachesSnapshot() {
    return !paths().stream().allMatch(Choices::isLive);
  }

  boolean is(String... methods) {
    return List.of(methods).contains(method);
  }

  Call as(String otherUser) {
    return new Call(otherUser, method, arguments);
  }

  /** The same call, with its first path spelled plainly. */
  Call plainly() {
    Object[] plain = arguments.clone();
    plain[0] = Name.of(path());
    return new Call(user, method, plain);
  }

  @Override
  public String toString() {
    return user + ": " + method + Arrays.deepToString(arguments);
  }
}
