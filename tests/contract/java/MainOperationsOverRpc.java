import org.apache.hadoop.fs.FSMainOperationsBaseTest;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;

/** Hadoop runs this suite over webhdfs:// alone. It expects refusals, so its user is no superuser. */
public final class MainOperationsOverRpc extends FSMainOperationsBaseTest {
  private static FileSystem superuser;
  private static FileSystem client;

  public MainOperationsOverRpc() {
    super("/tmp/MainOperationsOverRpc");
  }

  @BeforeAll
  static void connect() throws Exception {
    var conf = new HdfsConfiguration();
    superuser = new MiniDFSCluster.Builder(conf).numDataNodes(2).build().getFileSystem();
    superuser.setPermission(new Path("/"), new FsPermission((short) 0777));
    client = FileSystem.get(superuser.getUri(), conf, "tester");
  }

  @Override
  protected FileSystem createFileSystem() {
    return client;
  }

  @Override
  protected Path getDefaultWorkingDirectory() {
    return client.getHomeDirectory();
  }

  /** HDFS calls a path below a file absent only for a superuser, and refuses others. */
  @Test
  @Override
  public void testMkdirsFailsForSubdirectoryOfExistingFile() throws Exception {
    fSys = superuser;
    super.testMkdirsFailsForSubdirectoryOfExistingFile();
  }
}
