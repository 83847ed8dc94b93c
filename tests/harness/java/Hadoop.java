import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.util.Arrays;
import java.util.EnumSet;
import java.util.List;
import java.util.Map;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.CreateFlag;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.XAttrSetFlag;
import org.apache.hadoop.fs.permission.AclEntry;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.client.HdfsDataOutputStream;
import org.apache.hadoop.io.EnumSetWritable;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/** The uses of Hadoop's client that one call through the bridge cannot express. */
public final class Hadoop {
  private Hadoop() {}

  /** A null user is the one who runs this process. */
  public static FileSystem connect(String user, Map<String, String> settings) throws Exception {
    Configuration conf = new HdfsConfiguration();
    settings.forEach(conf::set);
    return FileSystem.newInstance(FileSystem.getDefaultUri(conf), conf, user);
  }

  /** Returns the tool's exit code, standard output and standard error. */
  public static List<Object> runTool(String name, String[] arguments) throws Exception {
    // Made first, so that the log is bound to the real standard error.
    Configuration conf = new HdfsConfiguration();
    var out = new ByteArrayOutputStream();
    var err = new ByteArrayOutputStream();
    PrintStream original = System.err;
    System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
    System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
    try {
      Class<? extends Tool> type = Class.forName(name).asSubclass(Tool.class);
      boolean needsConf = Arrays.stream(type.getConstructors()).noneMatch(it -> it.getParameterCount() == 0);
      Tool tool = needsConf
          ? type.getConstructor(Configuration.class).newInstance(conf)
          : type.getConstructor().newInstance();
      int code = ToolRunner.run(conf, tool, arguments);
      return List.of(code, out.toString(StandardCharsets.UTF_8), err.toString(StandardCharsets.UTF_8));
    } finally {
      System.setOut(original);
      System.setErr(original);
    }
  }

  public static void write(FileSystem fs, Path path, byte[] content) throws IOException {
    try (var out = fs.create(path)) {
      out.write(content);
    }
  }

  public static byte[] read(FileSystem fs, Path path) throws IOException {
    try (var in = fs.open(path)) {
      return in.readAllBytes();
    }
  }

  public static byte[] readRange(FileSystem fs, Path path, long offset, int length) throws IOException {
    try (var in = fs.open(path)) {
      byte[] range = new byte[length];
      in.readFully(offset, range);
      return range;
    }
  }

  public static void hsyncWithLength(HdfsDataOutputStream out) throws IOException {
    out.hsync(EnumSet.of(HdfsDataOutputStream.SyncFlag.UPDATE_LENGTH));
  }

  public static void changeAcl(FileSystem fs, String method, Path path, String spec) throws IOException {
    List<AclEntry> entries = AclEntry.parseAclSpec(spec, !method.equals("remove"));
    switch (method) {
      case "modify" -> fs.modifyAclEntries(path, entries);
      case "remove" -> fs.removeAclEntries(path, entries);
      case "set" -> fs.setAcl(path, entries);
      default -> throw new IllegalArgumentException(method);
    }
  }

  public static EnumSet<XAttrSetFlag> xattrFlags(XAttrSetFlag[] flags) {
    var set = EnumSet.noneOf(XAttrSetFlag.class);
    set.addAll(List.of(flags));
    return set;
  }

  public static EnumSetWritable<CreateFlag> createFlags(CreateFlag[] flags) {
    return new EnumSetWritable<>(EnumSet.copyOf(List.of(flags)));
  }
}
