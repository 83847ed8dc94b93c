import java.io.ByteArrayInputStream;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.PrintStream;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedExceptionAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.TreeMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.tools.GetGroups;
import org.apache.hadoop.hdfs.tools.StoragePolicyAdmin;
import org.apache.hadoop.io.BooleanWritable;
import org.apache.hadoop.io.ByteWritable;
import org.apache.hadoop.io.BytesWritable;
import org.apache.hadoop.io.DoubleWritable;
import org.apache.hadoop.io.FloatWritable;
import org.apache.hadoop.io.IntWritable;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.MD5Hash;
import org.apache.hadoop.io.NullWritable;
import org.apache.hadoop.io.SequenceFile;
import org.apache.hadoop.io.ShortWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.io.VIntWritable;
import org.apache.hadoop.io.VLongWritable;
import org.apache.hadoop.io.Writable;
import org.apache.hadoop.io.compress.CompressionCodecFactory;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.util.Tool;
import org.apache.hadoop.util.ToolRunner;

/** Runs Hadoop's command-line tools as any user, and makes and describes the files that they work on. */
public final class Shells {
  /** A time before this one was set by a test, not by the clock. */
  private static final long OLD_MS = 1_750_000_000_000L;

  private final Configuration conf = new HdfsConfiguration();
  private final Map<String, UserGroupInformation> users = new HashMap<>();
  private final Map<List<Long>, Integer> digests = new HashMap<>();

  public Shells(Map<String, String> settings) {
    settings.forEach(conf::set);
  }

  /** Returns the tool's exit code, standard output and standard error. */
  public List<Object> run(String name, String user, String input, String[] arguments) throws Exception {
    // A user's file systems are cached, with the settings that they were made with.
    boolean hasOptions = arguments.length > 0 && List.of("-D", "-fs", "-conf").contains(arguments[0]);
    UserGroupInformation who = hasOptions
        ? UserGroupInformation.createRemoteUser(user)
        : users.computeIfAbsent(user, UserGroupInformation::createRemoteUser);
    var out = new ByteArrayOutputStream();
    var err = new ByteArrayOutputStream();
    PrintStream originalErr = System.err;
    InputStream originalIn = System.in;
    System.setIn(new ByteArrayInputStream(input.getBytes(StandardCharsets.UTF_8)));
    System.setOut(new PrintStream(out, true, StandardCharsets.UTF_8));
    System.setErr(new PrintStream(err, true, StandardCharsets.UTF_8));
    try {
      var own = new Configuration(conf);
      PrivilegedExceptionAction<Integer> action = () -> ToolRunner.run(own, tool(name, own), arguments);
      int code = who.doAs(action);
      return List.of(code, out.toString(StandardCharsets.UTF_8), err.toString(StandardCharsets.UTF_8));
    } finally {
      System.setIn(originalIn);
      System.setOut(originalErr);
      System.setErr(originalErr);
      if (hasOptions) {
        FileSystem.closeAllForUGI(who);
      }
    }
  }

  private static Tool tool(String name, Configuration conf) throws ReflectiveOperationException {
    Class<? extends Tool> type = Class.forName("org.apache.hadoop." + name).asSubclass(Tool.class);
    boolean needsSettings = type == GetGroups.class || type == StoragePolicyAdmin.class;
    return needsSettings ? type.getConstructor(Configuration.class).newInstance(conf) : type.getConstructor().newInstance();
  }

  public void close() throws IOException {
    for (UserGroupInformation user : users.values()) {
      FileSystem.closeAllForUGI(user);
    }
  }

  /** A line for everything under a directory. */
  public List<String> describe(FileSystem fs, Path directory) throws IOException {
    List<String> lines = new ArrayList<>();
    for (FileStatus status : fs.listStatus(directory)) {
      Path path = status.getPath();
      Map<String, String> attributes = new TreeMap<>();
      fs.getXAttrs(path).forEach((name, value) -> attributes.put(name, Arrays.toString(value)));
      lines.add(List.of(
          path.toUri().getPath(),
          status.isDirectory() ? "directory" : status.getReplication() + "x" + status.getLen() + "#" + digest(fs, status),
          status.getPermission(),
          status.getOwner() + ":" + status.getGroup(),
          status.getModificationTime() < OLD_MS ? status.getModificationTime() / 1000 : "recent",
          status.hasAcl() ? fs.getAclStatus(path).getEntries() : "",
          attributes).toString());
      if (status.isDirectory()) {
        lines.addAll(describe(fs, path));
      }
    }
    return lines;
  }

  private int digest(FileSystem fs, FileStatus status) throws IOException {
    var key = List.of(((HdfsFileStatus) status).getFileId(), status.getLen());
    if (!digests.containsKey(key)) {
      digests.put(key, status.getLen() == 0 ? 0 : Arrays.hashCode(Hadoop.read(fs, status.getPath())));
    }
    return digests.get(key);
  }

  /** With the codec that the name's ending stands for. */
  public void writeCompressed(FileSystem fs, Path path, byte[] content) throws IOException {
    try (var out = new CompressionCodecFactory(conf).getCodec(path).createOutputStream(fs.create(path))) {
      out.write(content);
    }
  }

  public void writeSequenceFile(
      Path path, SequenceFile.CompressionType compression, String codec, String key, String value, int records)
      throws IOException {
    var own = new Configuration(conf);
    own.setInt("io.seqfile.compress.blocksize", 4096);
    var metadata = new SequenceFile.Metadata();
    metadata.set(new Text("made by"), new Text("a test"));
    try (var writer = SequenceFile.createWriter(
        own,
        SequenceFile.Writer.file(path),
        SequenceFile.Writer.keyClass(writable(key, 0).getClass()),
        SequenceFile.Writer.valueClass(writable(value, 0).getClass()),
        SequenceFile.Writer.metadata(metadata),
        SequenceFile.Writer.syncInterval(2048),
        SequenceFile.Writer.compression(compression, new CompressionCodecFactory(own).getCodecByName(codec)))) {
      for (int i = 0; i < records; i++) {
        writer.append(writable(key, i), writable(value, i));
      }
    }
  }

  private static Writable writable(String kind, int index) {
    long number = (index % 2 == 0 ? 1L : -1L) * ((long) index << index % 50);
    double[] reals = {0, -0.0, 1, -2.5, 1e-3, 9.5e-4, 1e7, 1234567.5, 1.5e30, Double.NaN, Double.NEGATIVE_INFINITY};
    return switch (kind) {
      case "Text" -> new Text("é".repeat(index % 100) + index);
      case "Bytes" -> new BytesWritable(Arrays.copyOf(new byte[] {(byte) index, -1, 16}, index % 4));
      case "Boolean" -> new BooleanWritable(index % 3 == 0);
      case "Byte" -> new ByteWritable((byte) number);
      case "Short" -> new ShortWritable((short) number);
      case "Int" -> new IntWritable((int) number);
      case "Long" -> new LongWritable(number);
      case "VInt" -> new VIntWritable((int) number);
      case "VLong" -> new VLongWritable(number);
      case "Float" -> new FloatWritable((float) reals[index % reals.length]);
      case "Double" -> new DoubleWritable(reals[index % reals.length]);
      case "Null" -> NullWritable.get();
      default -> new MD5Hash();
    };
  }
}
