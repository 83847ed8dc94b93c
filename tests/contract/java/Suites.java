import com.google.gson.Gson;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.LocalTime;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.List;
import org.apache.hadoop.util.StringUtils;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;
import org.junit.platform.engine.TestExecutionResult;
import org.junit.platform.engine.discovery.ClassNameFilter;
import org.junit.platform.engine.discovery.DiscoverySelectors;
import org.junit.platform.launcher.TestExecutionListener;
import org.junit.platform.launcher.TestIdentifier;
import org.junit.platform.launcher.core.LauncherDiscoveryRequestBuilder;
import org.junit.platform.launcher.core.LauncherFactory;

/** Runs JUnit suites, and writes each test's outcome as JSON. Arguments: that file, then the selectors. */
public final class Suites implements TestExecutionListener {
  /** Suite, test, status and reason. */
  private final List<List<String>> outcomes = new ArrayList<>();

  private Suites() {}

  public static void main(String[] arguments) throws Exception {
    // One of DistCp's tests reads this log.
    Logger.getLogger("org.apache.hadoop.tools.SimpleCopyListing").setLevel(Level.INFO);
    var listener = new Suites();
    var request = LauncherDiscoveryRequestBuilder.request()
        .selectors(DiscoverySelectors.parseAll(Arrays.copyOfRange(arguments, 1, arguments.length)).toList())
        .filters(ClassNameFilter.excludeClassNamePatterns(System.getProperty("left.out", "none")))
        // A busy machine is no failure. The caller limits the whole run.
        .configurationParameter("junit.jupiter.execution.timeout.mode", "disabled");
    LauncherFactory.create().execute(request.build(), listener);
    Files.writeString(Path.of(arguments[0]), new Gson().toJson(listener.outcomes));
    Runtime.getRuntime().halt(0);
  }

  @Override
  public void executionSkipped(TestIdentifier test, String reason) {
    add(test, "skipped", reason);
  }

  /** A suite counts by itself only when it did not get to run its tests. */
  @Override
  public void executionFinished(TestIdentifier test, TestExecutionResult result) {
    Throwable thrown = result.getThrowable().orElse(null);
    if (result.getStatus() == TestExecutionResult.Status.FAILED) {
      add(test, "failed", StringUtils.stringifyException(thrown));
    } else if (thrown != null) {
      add(test, "skipped", String.valueOf(thrown.getMessage()));
    } else if (test.isTest()) {
      add(test, "passed", "");
    }
  }

  /** An id is the engine, the class, and then the method and its parameters. */
  private void add(TestIdentifier test, String status, String reason) {
    List<String> id = test.getUniqueIdObject().getSegments().stream().map(part -> part.getValue()).toList();
    String suite = id.get(Math.min(1, id.size() - 1));
    String name = String.join(" ", id.subList(Math.min(2, id.size()), id.size()));
    // Marks the place in the client's log.
    System.err.println(LocalTime.now() + " " + status + ": " + suite + " " + name);
    outcomes.add(List.of(suite.substring(suite.lastIndexOf('.') + 1), name, status, reason));
  }
}
