import java.io.IOException;
import java.net.URI;
import java.util.List;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.mapred.JobConf;
import org.apache.hadoop.mapreduce.JobCounter;
import org.apache.hadoop.mapreduce.TaskType;
import org.apache.hadoop.mapreduce.jobhistory.JobHistoryParser;
import org.apache.hadoop.mapreduce.jobhistory.JobHistoryParser.JobInfo;
import org.apache.hadoop.mapreduce.v2.MiniMRYarnCluster;
import org.apache.hadoop.mapreduce.v2.jobhistory.JobHistoryUtils;
import org.apache.hadoop.yarn.api.records.ApplicationId;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.resourcemanager.RMContext;

/** Hadoop's mini cluster, with the settings on the class path. It lives as long as the JVM. */
public final class MiniYarn {
  private final MiniMRYarnCluster cluster;

  /** Starts a NodeManager on each host. */
  public MiniYarn(String[] hosts) {
    cluster = new MiniMRYarnCluster("yarn", hosts.length);
    cluster.init(new YarnConfiguration(new JobConf()));
    // Only now, since init puts them all on localhost.
    for (int i = 0; i < hosts.length; i++) {
      cluster.getNodeManager(i).getConfig().set(YarnConfiguration.NM_ADDRESS, hosts[i] + ":0");
    }
    cluster.start();
  }

  public void stopResourceManager() {
    cluster.stopResourceManager(0);
  }

  /** The new one shares nothing with the old but its settings. */
  public void startResourceManager() throws InterruptedException {
    cluster.restartResourceManager(0);
  }

  /** How often a ResourceManager has been started on this recovery state before. */
  public long epoch() {
    return context().getEpoch();
  }

  /** The ResourceManager's view of an application, or null if it does not know it. */
  public String describe(String application) {
    var app = context().getRMApps().get(ApplicationId.fromString(application));
    return app == null ? null : app.getUser() + " " + app.getState() + " " + app.getFinalApplicationStatus();
  }

  /** The history of the job with this name, or null until the history server has moved it to its archive. */
  public JobInfo history(String name) throws IOException {
    var fs = FileSystem.get(cluster.getConfig());
    String archive = URI.create(JobHistoryUtils.getConfiguredHistoryServerDoneDirPrefix(fs.getConf())).getPath();
    FileStatus[] files = fs.globStatus(new Path(archive, "*/*/*/*/*-" + name + "-*.jhist"));
    return files.length == 0 ? null : new JobHistoryParser(fs, files[0].getPath()).parse();
  }

  /** For each map, the hosts of its split and the host that ran it. */
  public List<List<String>> placements(JobInfo job) {
    return job.getAllTasks().values().stream()
        .filter(task -> task.getTaskType() == TaskType.MAP)
        .map(task -> List.of(
            task.getSplitLocations(), task.getAllTaskAttempts().get(task.getSuccessfulAttemptId()).getHostname()))
        .toList();
  }

  public long dataLocalMaps(JobInfo job) {
    return job.getTotalCounters().findCounter(JobCounter.DATA_LOCAL_MAPS).getValue();
  }

  private RMContext context() {
    return cluster.getResourceManager().getRMContext();
  }
}
