import java.io.ByteArrayOutputStream;
import java.io.File;
import java.io.IOException;
import java.io.PrintStream;
import java.net.URL;
import java.net.URLClassLoader;
import java.nio.charset.StandardCharsets;
import java.util.ArrayList;
import java.util.List;
import java.util.concurrent.TimeUnit;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.DFSConfigKeys;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.tools.GetConf;
import org.apache.hadoop.util.ToolRunner;

/** Hadoop's reading of a configuration directory, so that one JVM can read many. */
public final class Sites {
  private final Configuration conf = new HdfsConfiguration();

  /** As with Hadoop's launcher, the directory is on the class path. */
  public Sites(String directory) throws IOException {
    URL[] path = {new File(directory).toURI().toURL()};
    conf.setClassLoader(new URLClassLoader(path, Sites.class.getClassLoader()));
  }

  /** The exit code, standard output and standard error of `hdfs getconf`. */
  public List<Object> getconf(String[] arguments) throws Exception {
    var out = new ByteArrayOutputStream();
    var err = new ByteArrayOutputStream();
    var constructor = GetConf.class.getDeclaredConstructor(Configuration.class, PrintStream.class, PrintStream.class);
    constructor.setAccessible(true);
    // A copy, since options change it. Reading first keeps each copy from parsing the files again.
    conf.size();
    int code = ToolRunner.run(
        constructor.newInstance(
            new Configuration(conf),
            new PrintStream(out, true, StandardCharsets.UTF_8),
            new PrintStream(err, true, StandardCharsets.UTF_8)),
        arguments);
    return List.of(code & 255, out.toString(StandardCharsets.UTF_8), err.toString(StandardCharsets.UTF_8));
  }

  public String size(String key) {
    return Long.toString(conf.getLongBytes(key, -1));
  }

  public String number(String key) {
    return Integer.toString(conf.getInt(key, -1));
  }

  public String flag(String key) {
    return Boolean.toString(conf.getBoolean(key, false));
  }

  /** For a key whose bare number is in seconds. */
  public String time(String key) {
    return conf.getTimeDuration(key, -1, TimeUnit.SECONDS, TimeUnit.MILLISECONDS) + "ms";
  }

  public String list(String key) {
    return String.join(",", conf.getTrimmedStrings(key));
  }

  /** Every key in Hadoop's default files, with or without a value, or named by a constant of HDFS. */
  public static List<String> knownKeys() throws IllegalAccessException {
    Configuration defaults = new Configuration(false);
    defaults.setAllowNullValueProperties(true);
    defaults.addResource("core-default.xml");
    defaults.addResource("hdfs-default.xml");
    List<String> keys = new ArrayList<>();
    defaults.forEach(entry -> keys.add(entry.getKey()));
    for (var field : DFSConfigKeys.class.getFields()) {
      if (field.getName().endsWith("_KEY") && field.get(null) instanceof String key) {
        keys.add(key);
      }
    }
    return keys;
  }

  /** Every old name, as Hadoop's own listing prints them. */
  public static List<String> oldNames() {
    HdfsConfiguration.init();
    var out = new ByteArrayOutputStream();
    PrintStream original = System.out;
    System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
    try {
      Configuration.dumpDeprecatedKeys();
    } finally {
      System.setOut(original);
    }
    return out.toString(StandardCharsets.UTF_8).lines().toList();
  }
}
