import java.io.IOException;
import java.net.InetSocketAddress;
import java.util.Arrays;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.BlockListAsLongs;
import org.apache.hadoop.hdfs.protocol.BlockListAsLongs.BlockReportReplica;
import org.apache.hadoop.hdfs.protocol.DatanodeID;
import org.apache.hadoop.hdfs.protocolPB.DatanodeProtocolClientSideTranslatorPB;
import org.apache.hadoop.hdfs.security.token.block.ExportedBlockKeys;
import org.apache.hadoop.hdfs.server.datanode.DataStorage;
import org.apache.hadoop.hdfs.server.namenode.Generator;
import org.apache.hadoop.hdfs.server.protocol.BlockReportContext;
import org.apache.hadoop.hdfs.server.protocol.DatanodeRegistration;
import org.apache.hadoop.hdfs.server.protocol.DatanodeStorage;
import org.apache.hadoop.hdfs.server.protocol.NamespaceInfo;
import org.apache.hadoop.hdfs.server.protocol.RegisterCommand;
import org.apache.hadoop.hdfs.server.protocol.SlowDiskReports;
import org.apache.hadoop.hdfs.server.protocol.SlowPeerReports;
import org.apache.hadoop.hdfs.server.protocol.StorageBlockReport;
import org.apache.hadoop.hdfs.server.protocol.StorageReport;
import org.apache.hadoop.net.NetUtils;
import org.apache.hadoop.util.VersionInfo;

/**
 * DataNodes that store nothing, and report the Generator's blocks to an Apache NameNode: each block is on three
 * neighbours of a ring, as in Staddle's simulation. The reports are encoded beforehand, and commands are ignored.
 */
public final class SimulatedDataNodes {
  private static final int MIN_DATANODES = 11;
  private static final int FILES_PER_DATANODE = 500_000;
  private static final int REPLICAS = 3;
  private static final int DISKS = 3;
  private static final long DISK_BYTES = 1L << 44;
  private static final int HEARTBEAT_MILLIS = 3000;
  private static final int RECONNECT_MILLIS = 50;

  private final InetSocketAddress namenode;
  private final Configuration conf = new HdfsConfiguration();
  private final int count;
  private final Set<Integer> reported = ConcurrentHashMap.newKeySet();

  public SimulatedDataNodes(String address, int files) {
    this.namenode = NetUtils.createSocketAddr(address);
    this.count = Math.max(MIN_DATANODES, files / FILES_PER_DATANODE);
    conf.setInt("ipc.client.connect.max.retries", 0);
    conf.setInt("ipc.client.rpc-timeout.ms", 0);
    for (int node = 0; node < count; node++) {
      int number = node;
      StorageBlockReport[] reports = reports(number, files);
      var thread = new Thread(() -> run(number, reports));
      thread.setDaemon(true);
      thread.start();
    }
  }

  public boolean haveReported() {
    return reported.size() == count;
  }

  private StorageBlockReport[] reports(int node, int files) {
    var disks = new BlockListAsLongs.Builder[DISKS];
    Arrays.setAll(disks, disk -> BlockListAsLongs.builder());
    for (int file = 0; file < files; file++) {
      if (Math.floorMod(node - file, count) < REPLICAS) {
        disks[file / count % DISKS].add(new BlockReportReplica(Generator.block(file)));
      }
    }
    var reports = new StorageBlockReport[DISKS];
    Arrays.setAll(reports, disk -> new StorageBlockReport(new DatanodeStorage("DS-" + node + "-" + disk), disks[disk].build()));
    return reports;
  }

  private void run(int node, StorageBlockReport[] reports) {
    try (var connection = new DatanodeProtocolClientSideTranslatorPB(namenode, conf)) {
      while (true) {
        try {
          attach(connection, node, reports);
        } catch (IOException down) {
          Thread.sleep(RECONNECT_MILLIS);
        }
        reported.remove(node);
      }
    } catch (IOException | InterruptedException error) {
      throw new IllegalStateException(error);
    }
  }

  /** Returns when the NameNode has forgotten this DataNode. */
  private void attach(DatanodeProtocolClientSideTranslatorPB connection, int node, StorageBlockReport[] reports)
      throws IOException, InterruptedException {
    NamespaceInfo namespace = connection.versionRequest();
    // Nothing ever connects to these ports.
    var id = new DatanodeID("127.0.0.1", "localhost", "simulated-" + node, node + 1, 1, 1, 1);
    var registration = connection.registerDatanode(
        new DatanodeRegistration(id, new DataStorage(namespace), new ExportedBlockKeys(), VersionInfo.getVersion()));
    registration.setNamespaceInfo(namespace);
    StorageReport[] usage = Arrays.stream(reports)
        .map(it -> new StorageReport(it.getStorage(), false, DISK_BYTES, DISK_BYTES / 2, DISK_BYTES / 2, DISK_BYTES / 2, 0))
        .toArray(StorageReport[]::new);
    while (true) {
      var answer = connection.sendHeartbeat(
          registration, usage, 0, 0, 0, 0, 0, null, false, SlowPeerReports.EMPTY_REPORT, SlowDiskReports.EMPTY_REPORT);
      if (Arrays.stream(answer.getCommands()).anyMatch(RegisterCommand.class::isInstance)) {
        return;
      }
      if (!reported.contains(node)) {
        long reportId = System.nanoTime();
        // One call for each disk, as a real DataNode with this many replicas makes. Lease 0 waits for no turn.
        for (int disk = 0; disk < DISKS; disk++) {
          var context = new BlockReportContext(DISKS, disk, reportId, 0);
          connection.blockReport(registration, namespace.getBlockPoolID(), new StorageBlockReport[] {reports[disk]}, context);
        }
        reported.add(node);
      }
      Thread.sleep(HEARTBEAT_MILLIS);
    }
  }
}
