import java.io.IOException;
import java.util.Arrays;
import java.util.stream.Stream;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.protocol.HdfsFileStatus;
import org.apache.hadoop.hdfs.protocol.HdfsLocatedFileStatus;
import org.apache.hadoop.hdfs.protocol.LocatedBlock;

/** Where the blocks of a directory's files are, in one call to the NameNode. A DataNode is named by its HTTP port. */
public final class Replicas {
  private Replicas() {}

  public static long bytesOn(DistributedFileSystem fs, String directory, int port) throws IOException {
    return blocks(fs, directory)
        .filter(block -> elsewhere(block, port) < block.getLocations().length)
        .mapToLong(LocatedBlock::getBlockSize)
        .sum();
  }

  /** The fewest replicas that any block has on other DataNodes than this one. */
  public static long fewestWithout(DistributedFileSystem fs, String directory, int port) throws IOException {
    return blocks(fs, directory).mapToLong(block -> elsewhere(block, port)).min().orElseThrow();
  }

  private static long elsewhere(LocatedBlock block, int port) {
    return Arrays.stream(block.getLocations()).filter(node -> node.getInfoPort() != port).count();
  }

  private static Stream<LocatedBlock> blocks(DistributedFileSystem fs, String directory) throws IOException {
    var listing = fs.getClient().listPaths(directory, HdfsFileStatus.EMPTY_NAME, true);
    if (listing.hasMore()) {
      throw new IOException(directory + " has more blocks than fit in one listing");
    }
    return Arrays.stream(listing.getPartialListing())
        .flatMap(file -> ((HdfsLocatedFileStatus) file).getLocatedBlocks().getLocatedBlocks().stream());
  }
}
