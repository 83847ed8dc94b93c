package differential;

/**
 * A path as it is sent, and the plain path that it means. Where {@code inode} is not 0, it is
 * Apache's id of an inode, and each cluster's own id takes the place of {@link #INODE}.
 */
record Name(String plain, String spelling, long inode) {
  static final String INODE = "/.reserved/.inodes/ID";

  static Name of(String plain) {
    return new Name(plain, plain, 0);
  }

  static String parent(String path) {
    return path.substring(0, Math.max(1, path.lastIndexOf('/')));
  }

  static String child(String directory, String name) {
    return (directory.equals("/") ? "" : directory) + "/" + name;
  }

  static boolean isWithin(String path, String directory) {
    return path.equals(directory) || path.startsWith(child(directory, ""));
  }

  /** The path that a path in a snapshot was taken from. */
  static String live(String path) {
    String live = path.replaceFirst("/\\.snapshot(/[^/]*)?", "");
    return live.isEmpty() ? "/" : live;
  }

  @Override
  public String toString() {
    return inode == 0 ? '"' + spelling + '"' : '"' + spelling + "\" (" + plain + ")";
  }
}
