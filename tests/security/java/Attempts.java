import java.io.BufferedOutputStream;
import java.io.DataInputStream;
import java.io.DataOutputStream;
import java.io.File;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.Socket;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.StorageType;
import org.apache.hadoop.ha.HAServiceProtocol;
import org.apache.hadoop.ha.protocolPB.HAServiceProtocolClientSideTranslatorPB;
import org.apache.hadoop.ha.protocolPB.ZKFCProtocolClientSideTranslatorPB;
import org.apache.hadoop.hdfs.ClientGSIContext;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.NameNodeProxiesClient;
import org.apache.hadoop.hdfs.protocol.BlockChecksumOptions;
import org.apache.hadoop.hdfs.protocol.BlockChecksumType;
import org.apache.hadoop.hdfs.protocol.DatanodeID;
import org.apache.hadoop.hdfs.protocol.DatanodeInfo;
import org.apache.hadoop.hdfs.protocol.ExtendedBlock;
import org.apache.hadoop.hdfs.protocol.datatransfer.BlockConstructionStage;
import org.apache.hadoop.hdfs.protocol.datatransfer.DataTransferProtoUtil;
import org.apache.hadoop.hdfs.protocol.datatransfer.IOStreamPair;
import org.apache.hadoop.hdfs.protocol.datatransfer.PacketReceiver;
import org.apache.hadoop.hdfs.protocol.datatransfer.Sender;
import org.apache.hadoop.hdfs.protocol.datatransfer.TrustedChannelResolver;
import org.apache.hadoop.hdfs.protocol.datatransfer.sasl.DataTransferSaslUtil;
import org.apache.hadoop.hdfs.protocol.datatransfer.sasl.SaslDataTransferClient;
import org.apache.hadoop.hdfs.protocol.proto.DataTransferProtos.BlockOpResponseProto;
import org.apache.hadoop.hdfs.protocolPB.ClientDatanodeProtocolTranslatorPB;
import org.apache.hadoop.hdfs.protocolPB.PBHelperClient;
import org.apache.hadoop.hdfs.security.token.block.BlockTokenIdentifier;
import org.apache.hadoop.hdfs.server.datanode.CachingStrategy;
import org.apache.hadoop.io.Text;
import org.apache.hadoop.ipc.RPC;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.security.Credentials;
import org.apache.hadoop.security.UserGroupInformation;
import org.apache.hadoop.security.token.Token;
import org.apache.hadoop.util.DataChecksum;

/** Single calls with Hadoop's own protocol classes, below the checks and retries of its client. */
public final class Attempts {
  private static final int PATIENCE_MILLIS = 120_000;
  private static final Configuration CONF = new HdfsConfiguration();

  static {
    // Where the HA protocols look for their server's principal. Hadoop's haadmin does the same.
    CONF.set("hadoop.security.service.user.name.key", CONF.get("dfs.namenode.kerberos.principal", ""));
  }

  private Attempts() {}

  /** A user who has no ticket, and only the tokens in that file. */
  public static UserGroupInformation holderOfFile(String file) throws IOException {
    var user = UserGroupInformation.createRemoteUser("holder");
    user.addCredentials(Credentials.readTokenStorageFile(new File(file), CONF));
    return user;
  }

  /** A user who has no ticket, and shows the token to whatever listens at that address. */
  public static UserGroupInformation holder(Token<?> token, String address) {
    var user = UserGroupInformation.createRemoteUser("holder");
    var addressed = token.copyToken();
    addressed.setService(new Text(address));
    user.addToken(addressed);
    return user;
  }

  /** The same claims, with a password that is wrong in one bit. */
  public static Token<?> forged(Token<?> token) {
    var forged = token.copyToken();
    byte[] password = token.getPassword().clone();
    password[0] ^= 1;
    forged.setPassword(password);
    return forged;
  }

  /** Holds for the whole JVM. */
  public static void useAuthentication(String method) {
    var conf = new Configuration(CONF);
    conf.set("hadoop.security.authentication", method);
    UserGroupInformation.setConfiguration(conf);
  }

  /** A read as ObserverReadProxyProvider makes it, on a new connection that shows the token in that file. */
  public static String owner(String namenode, String file, ClientGSIContext seen, String path) throws IOException {
    var user = holder(holderOfFile(file).getTokens().iterator().next(), namenode);
    var proxy = NameNodeProxiesClient.createProxyWithAlignmentContext(socket(namenode), CONF, user, false, null, seen);
    try {
      return proxy.getFileInfo(path).getOwner();
    } finally {
      RPC.stopProxy(proxy);
    }
  }

  public static void makeActive(String namenode) throws IOException {
    try (var proxy = new HAServiceProtocolClientSideTranslatorPB(socket(namenode), CONF)) {
      var source = HAServiceProtocol.RequestSource.REQUEST_BY_USER_FORCED;
      proxy.transitionToActive(new HAServiceProtocol.StateChangeRequestInfo(source));
    }
  }

  /** For no time, so that nothing changes. */
  public static void cedeActive(String zkfc) throws IOException {
    var sockets = NetUtils.getDefaultSocketFactory(CONF);
    try (var proxy = new ZKFCProtocolClientSideTranslatorPB(socket(zkfc), CONF, sockets, PATIENCE_MILLIS)) {
      proxy.cedeActive(0);
    }
  }

  public static void evictWriters(String datanode) throws IOException {
    try (var proxy = datanode(datanode)) {
      proxy.evictWriters();
    }
  }

  public static long visibleLength(String datanode, ExtendedBlock block) throws IOException {
    try (var proxy = datanode(datanode)) {
      return proxy.getReplicaVisibleLength(block);
    }
  }

  /**
   * One operation of the data transfer protocol. Returns the first packet of a read.
   *
   * @param login proves the connection; null for no handshake
   * @param token goes with the operation; null for none
   */
  public static byte[] transfer(
      String operation, String address, ExtendedBlock block, Token<BlockTokenIdentifier> login, Token<BlockTokenIdentifier> token)
      throws IOException {
    try (var socket = new Socket()) {
      socket.connect(socket(address));
      socket.setSoTimeout(PATIENCE_MILLIS);
      var streams = new IOStreamPair(socket.getInputStream(), socket.getOutputStream());
      if (login != null) {
        var protection = DataTransferSaslUtil.getSaslPropertiesResolver(CONF);
        var node = new DatanodeID("127.0.0.1", "localhost", "", socket.getPort(), 0, 0, 0);
        streams = new SaslDataTransferClient(CONF, protection, TrustedChannelResolver.getInstance(CONF))
            .socketSend(socket, streams.out, streams.in, () -> null, login, node);
      }
      var out = new DataOutputStream(new BufferedOutputStream(streams.out));
      send(new Sender(out), operation, block, token != null ? token : new Token<>());
      var in = new DataInputStream(streams.in);
      DataTransferProtoUtil.checkBlockOpStatus(BlockOpResponseProto.parseFrom(PBHelperClient.vintPrefixed(in)), operation);
      if (!operation.equals("readBlock")) {
        return new byte[0];
      }
      try (var packets = new PacketReceiver(false)) {
        packets.receiveNextPacket(in);
        byte[] data = new byte[packets.getDataSlice().remaining()];
        packets.getDataSlice().get(data);
        return data;
      }
    }
  }

  private static void send(Sender sender, String operation, ExtendedBlock block, Token<BlockTokenIdentifier> token)
      throws IOException {
    var caching = CachingStrategy.newDefaultStrategy();
    var nodes = new DatanodeInfo[0];
    var types = new StorageType[0];
    long length = block.getNumBytes();
    switch (operation) {
      case "readBlock" -> sender.readBlock(block, token, "attempt", 0, length, true, caching);
      case "blockChecksum" -> sender.blockChecksum(block, token, new BlockChecksumOptions(BlockChecksumType.MD5CRC));
      case "transferBlock" -> sender.transferBlock(block, token, "attempt", nodes, types, new String[0]);
      case "writeBlock" -> sender.writeBlock(
          block, StorageType.DISK, token, "attempt", nodes, types, null, BlockConstructionStage.PIPELINE_SETUP_APPEND, 1,
          length, length, block.getGenerationStamp() + 1, DataChecksum.newDataChecksum(DataChecksum.Type.CRC32C, 512),
          caching, false, false, null, null, new String[0]);
      default -> throw new IllegalArgumentException(operation);
    }
  }

  private static ClientDatanodeProtocolTranslatorPB datanode(String address) throws IOException {
    var user = UserGroupInformation.getCurrentUser();
    return new ClientDatanodeProtocolTranslatorPB(socket(address), user, CONF, NetUtils.getDefaultSocketFactory(CONF));
  }

  private static InetSocketAddress socket(String address) {
    return NetUtils.createSocketAddr(address);
  }
}
