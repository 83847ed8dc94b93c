import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.util.ArrayList;
import java.util.List;
import java.util.Set;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.examples.terasort.TeraInputFormat;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.io.LongWritable;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.InputSplit;
import org.apache.hadoop.mapreduce.Job;
import org.apache.hadoop.mapreduce.Mapper;
import org.apache.hadoop.mapreduce.lib.input.FileInputFormat;
import org.apache.hadoop.mapreduce.lib.input.FileSplit;
import org.apache.hadoop.mapreduce.lib.output.FileOutputFormat;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.tools.DistCp;
import org.apache.hadoop.util.GenericOptionsParser;
import org.apache.hadoop.util.ToolRunner;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.logaggregation.ContainerLogsRequest;
import org.apache.hadoop.yarn.logaggregation.filecontroller.LogAggregationFileControllerFactory;

/** The uses of MapReduce that one call through the bridge cannot express. */
public final class Jobs {
  private Jobs() {}

  /** Each line of input names a file in the task's working directory, and the output is its text. */
  public static final class Cat extends Mapper<LongWritable, Text, Text, Text> {
    @Override
    protected void map(LongWritable offset, Text name, Context context) throws IOException, InterruptedException {
      System.out.println("reading " + name);
      context.write(name, new Text(Files.readString(java.nio.file.Path.of(name.toString()))));
      String gate = context.getConfiguration().get("gate");
      if (gate != null) {
        Gate.pass(gate);
      }
    }
  }

  /** Takes Hadoop's generic options, such as -files and -D, then the input and the output. */
  public static Job submitCat(String[] arguments) throws Exception {
    var parser = new GenericOptionsParser(new JobConf(), arguments);
    Job job = Job.getInstance(parser.getConfiguration(), "Cat");
    job.setMapperClass(Cat.class);
    job.setNumReduceTasks(0);
    FileInputFormat.addInputPath(job, new Path(parser.getRemainingArgs()[0]));
    FileOutputFormat.setOutputPath(job, new Path(parser.getRemainingArgs()[1]));
    job.submit();
    return job;
  }

  /** DistCp's own main method would end the JVM. */
  public static int distCp(String[] arguments) throws Exception {
    var conf = new JobConf();
    // Else a run would keep the settings of an earlier one.
    conf.setBoolean("fs.hdfs.impl.disable.cache", true);
    return ToolRunner.run(new DistCp(conf, null), arguments);
  }

  /** The file, offset and hosts of each split of TeraSort's input. */
  public static List<List<Object>> splits(Path input) throws Exception {
    Job job = Job.getInstance(new Configuration());
    FileInputFormat.addInputPath(job, input);
    List<List<Object>> splits = new ArrayList<>();
    for (InputSplit split : new TeraInputFormat().getSplits(job)) {
      var part = (FileSplit) split;
      splits.add(List.of(part.getPath(), part.getStart(), part.getLocations()));
    }
    return splits;
  }

  /** The standard output of an application's containers, as `yarn logs` finds it. Empty until they have ended. */
  public static String aggregatedLogs(String application) throws IOException {
    var request = new ContainerLogsRequest();
    request.setAppId(ApplicationId.fromString(application));
    request.setAppOwner(UserGroupInformation.getCurrentUser().getShortUserName());
    request.setLogTypes(Set.of("stdout"));
    request.setBytes(Long.MAX_VALUE);
    var format = new LogAggregationFileControllerFactory(new YarnConfiguration()).getFileControllerForWrite();
    var text = new ByteArrayOutputStream();
    format.readAggregatedLogs(request, text);
    return text.toString(StandardCharsets.UTF_8);
  }
}
