package org.apache.hadoop.hdfs.server.namenode;

import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.util.HexFormat;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.fs.permission.PermissionStatus;
import org.apache.hadoop.hdfs.DFSConfigKeys;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.Block;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockIdManager;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockInfo;
import org.apache.hadoop.hdfs.server.blockmanagement.BlockInfoContiguous;
import org.apache.hadoop.hdfs.server.blockmanagement.SequentialBlockIdGenerator;
import org.apache.hadoop.hdfs.server.common.GenerationStamp;
import org.apache.hadoop.hdfs.server.common.HdfsServerConstants.NamenodeRole;

/**
 * Gives a formatted Apache NameNode, while it is down, the files of Staddle's synthetic workload: `image COUNT` or
 * `edits COUNT`. Apache's own classes write both, and some of them are visible only in this package.
 */
public final class Generator {
  private static final int FILES_PER_DIRECTORY = 1000;
  private static final short REPLICAS = 3;
  private static final long BLOCK_BYTES = 128 << 20;
  private static final long TIME = 1_800_000_000_000L;
  private static final PermissionStatus DIRECTORY = new PermissionStatus("hdfs", "supergroup", new FsPermission((short) 0755));
  private static final PermissionStatus FILE = new PermissionStatus("hdfs", "supergroup", new FsPermission((short) 0644));

  private final FSNamesystem namesystem;
  private final FSDirectory tree;

  private Generator(FSNamesystem namesystem) {
    this.namesystem = namesystem;
    this.tree = namesystem.getFSDirectory();
  }

  public static void main(String[] arguments) {
    try {
      Configuration conf = new HdfsConfiguration();
      conf.setBoolean(DFSConfigKeys.DFS_NAMENODE_EDITS_ASYNC_LOGGING, false);
      NameNode.initializeGenericKeys(conf, "local", "nn1");
      NameNode.initMetrics(conf, NamenodeRole.NAMENODE);
      var generator = new Generator(FSNamesystem.loadFromDisk(conf));
      int files = Integer.parseInt(arguments[1]);
      switch (arguments[0]) {
        case "image" -> generator.saveImage(files);
        case "edits" -> generator.logEdits(files);
        default -> throw new IllegalArgumentException(arguments[0]);
      }
    } catch (IOException | RuntimeException error) {
      error.printStackTrace();
      System.exit(1);
    }
    // The namesystem's threads would keep the JVM alive.
    System.exit(0);
  }

  public static Block block(int file) {
    long id = SequentialBlockIdGenerator.LAST_RESERVED_BLOCK_ID + file + 1;
    return new Block(id, 1 + file % (1 << 20), GenerationStamp.LAST_RESERVED_STAMP + file + 1);
  }

  private void saveImage(int files) throws IOException {
    INodeDirectory directory = null;
    for (int number = 0; number < files; number++) {
      if (number % FILES_PER_DIRECTORY == 0) {
        directory = directory(number);
        add(tree.getRoot(), directory);
      }
      add(directory, file(number, new BlockInfoContiguous(block(number), REPLICAS)));
    }
    BlockIdManager ids = namesystem.getBlockManager().getBlockIdManager();
    ids.setLastAllocatedContiguousBlockId(block(files - 1).getBlockId());
    ids.setGenerationStamp(block(files - 1).getGenerationStamp());
    namesystem.getFSImage().saveNamespace(namesystem);
  }

  private void add(INodeDirectory parent, INode child) {
    parent.addChild(child);
    tree.addToInodeMap(child);
  }

  /** What a NameNode logs when a client writes each file. */
  private void logEdits(int files) throws IOException {
    FSEditLog log = namesystem.getFSImage().getEditLog();
    log.close();
    log.initJournalsForWrite();
    log.recoverUnclosedStreams();
    log.openForWrite(namesystem.getEffectiveLayoutVersion());
    String directory = null;
    for (int number = 0; number < files; number++) {
      if (number % FILES_PER_DIRECTORY == 0) {
        INodeDirectory inode = directory(number);
        directory = "/" + inode.getLocalName();
        log.logMkDir(directory, inode);
        log.logSync();
      }
      INodeFile file = file(number).toUnderConstruction("DFSClient_NONMAPREDUCE_-1234567890_1", "127.0.0.1");
      String path = directory + "/" + file.getLocalName();
      log.logOpenFile(path, file, false, false);
      Block whole = block(number);
      var block = new BlockInfoContiguous(new Block(whole.getBlockId(), 0, whole.getGenerationStamp()), REPLICAS);
      log.logAllocateBlockId(block.getBlockId());
      log.logGenerationStamp(block.getGenerationStamp());
      file.addBlock(block);
      log.logAddBlock(path, file);
      block.setNumBytes(whole.getNumBytes());
      log.logCloseFile(path, file);
    }
    log.close();
  }

  private INodeDirectory directory(int firstFile) {
    byte[] name = ("d" + firstFile / FILES_PER_DIRECTORY).getBytes(StandardCharsets.UTF_8);
    return new INodeDirectory(tree.allocateNewInodeId(), name, DIRECTORY, TIME);
  }

  private INodeFile file(int number, BlockInfo... blocks) {
    byte[] name = HexFormat.of().toHexDigits(number * 0x9e3779b97f4a7c15L).getBytes(StandardCharsets.UTF_8);
    return new INodeFile(tree.allocateNewInodeId(), name, FILE, TIME, TIME, blocks, REPLICAS, BLOCK_BYTES);
  }
}
