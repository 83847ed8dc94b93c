import java.io.File;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.server.datanode.DataNode;
import org.apache.hadoop.hdfs.server.namenode.EditLogFileOutputStream;
import org.apache.hadoop.hdfs.server.namenode.NameNode;
import org.apache.hadoop.metrics2.lib.DefaultMetricsSystem;

/** Runs Apache's NameNode, formatted if it is new, and a DataNode for each directory named, all in this JVM. */
public final class SmallHdfs {
  private SmallHdfs() {}

  public static void main(String[] dataDirectories) throws Exception {
    // Lets several daemons register the same metrics.
    DefaultMetricsSystem.setMiniClusterMode(true);
    // Nothing here outlives the JVM.
    EditLogFileOutputStream.setShouldSkipFsyncForTesting(true);
    if (!new File(URI.create(new HdfsConfiguration().get("dfs.namenode.name.dir"))).exists()) {
      NameNode.format(new HdfsConfiguration());
    }
    NameNode namenode = new NameNode(new HdfsConfiguration());
    for (String directory : dataDirectories) {
      Configuration conf = new HdfsConfiguration();
      conf.set("dfs.datanode.data.dir", directory);
      DataNode.createDataNode(null, conf);
    }
    namenode.join();
  }
}
