package org.apache.hadoop.hdfs;

import java.io.File;
import java.io.IOException;
import java.net.URI;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileStatus;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;

/**
 * Comes before Hadoop's class of this name on the class path, so that Hadoop's tests run unchanged
 * against the running cluster that the site files name. Where they would start a cluster, they get
 * that one, emptied.
 */
public final class MiniDFSCluster implements AutoCloseable {
  private static final Path ROOT = new Path("/");

  private final Configuration conf;

  private MiniDFSCluster(Configuration conf) {
    this.conf = conf;
  }

  /** Has the methods that the suites call. */
  public static final class Builder {
    private final Configuration conf;
    private int dataNodes = 1;

    public Builder(Configuration conf) {
      HdfsConfiguration.init();
      this.conf = conf;
    }

    public Builder(Configuration conf, File unusedStorage) {
      this(conf);
    }

    public Builder numDataNodes(int count) {
      dataNodes = count;
      return this;
    }

    public MiniDFSCluster build() throws IOException {
      // The two settings that Hadoop's class leaves in the test's configuration.
      conf.setInt(DFSConfigKeys.DFS_REPLICATION_KEY, Math.min(dataNodes, 3));
      conf.set(DFSConfigKeys.DFS_NAMENODE_HTTP_ADDRESS_KEY, System.getProperty("webhdfs.address"));
      String blockSize = System.getProperty("block.size");
      if (blockSize != null) {
        conf.set(DFSConfigKeys.DFS_BLOCK_SIZE_KEY, blockSize);
      }
      // A cached client would have the last suite's settings.
      FileSystem.closeAll();
      var cluster = new MiniDFSCluster(conf);
      FileSystem fs = cluster.getFileSystem();
      for (FileStatus entry : fs.listStatus(ROOT)) {
        fs.delete(entry.getPath(), true);
      }
      fs.setPermission(ROOT, new FsPermission((short) 0755));
      return cluster;
    }
  }

  public DistributedFileSystem getFileSystem() throws IOException {
    return (DistributedFileSystem) FileSystem.get(conf);
  }

  public URI getURI(int unusedNameNode) {
    return FileSystem.getDefaultUri(conf);
  }

  /** The cluster was up before the tests began. */
  public void waitActive() {}

  public void waitClusterUp() {}

  /** Whoever started the cluster stops it. */
  public void shutdown() {}

  @Override
  public void close() {}
}
