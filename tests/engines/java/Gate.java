import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;

/** Holds a task in the middle of its work, until the test opens the gate. */
public final class Gate {
  private Gate() {}

  /** The directory is on the local disk. Spark's SQL can call only a method that has a result. */
  public static String pass(String directory) throws IOException, InterruptedException {
    Files.write(Path.of(directory, "reached"), new byte[0]);
    while (!Files.exists(Path.of(directory, "open"))) {
      Thread.sleep(50);
    }
    return "passed";
  }
}
