import java.security.PrivilegedExceptionAction;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.hdfs.HAUtil;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.NameNodeProxiesClient;
import org.apache.hadoop.ipc.ProtocolMetaInterface;
import org.apache.hadoop.security.UserGroupInformation;

/** Clients that the bridge cannot make in one call. */
public final class Callers {
  private Callers() {}

  /** A client with which {@code proxy} acts for {@code user}. */
  public static FileSystem proxied(String user, String proxy) throws Exception {
    PrivilegedExceptionAction<FileSystem> connect = () -> FileSystem.newInstance(new HdfsConfiguration());
    return UserGroupInformation.createProxyUser(user, UserGroupInformation.createRemoteUser(proxy)).doAs(connect);
  }

  /** What the active says of one of ClientProtocol's methods. */
  public static boolean isSupported(FileSystem fs, String method) throws Exception {
    Configuration conf = fs.getConf();
    var namenode = NameNodeProxiesClient.createNonHAProxyWithClientProtocol(
        HAUtil.getAddressOfActive(fs), conf, UserGroupInformation.getCurrentUser(), false, null);
    return ((ProtocolMetaInterface) namenode).isMethodSupported(method);
  }
}
