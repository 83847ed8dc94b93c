package differential;

import java.io.IOException;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.util.Arrays;
import java.util.HashMap;
import java.util.Map;
import java.util.function.LongUnaryOperator;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.fs.FileSystem;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.hdfs.DistributedFileSystem;
import org.apache.hadoop.hdfs.HdfsConfiguration;
import org.apache.hadoop.hdfs.protocol.ClientProtocol;
import org.apache.hadoop.hdfs.server.namenode.ha.ReadOnly;

/** One of the two clusters. It makes calls, as their users. */
final class Side {
  private static final Map<String, Method> METHODS = new HashMap<>();

  static {
    for (Class<?> type : new Class<?>[] {ClientProtocol.class, Client.class}) {
      Arrays.stream(type.getMethods()).forEach(method -> METHODS.put(method.getName(), method));
    }
  }

  private final Map<String, Client> clients = new HashMap<>();
  private final Timeline timeline;
  private final LongUnaryOperator ownInode;

  /** {@code ownInode} gives this cluster's id for one of Apache's. */
  Side(String confDir, Timeline timeline, LongUnaryOperator ownInode) throws IOException, InterruptedException {
    this.timeline = timeline;
    this.ownInode = ownInode;
    Configuration conf = new HdfsConfiguration();
    conf.addResource(new Path(confDir, "core-site.xml"));
    conf.addResource(new Path(confDir, "hdfs-site.xml"));
    // On a busy machine, a call that was sent again would meet what its first copy did.
    conf.setInt("ipc.client.rpc-timeout.ms", 120_000);
    for (String user : Choices.USERS) {
      var fs = (DistributedFileSystem) FileSystem.newInstance(FileSystem.getDefaultUri(conf), conf, user);
      clients.put(user, new Client(fs.getClient()));
    }
  }

  /** False only for calls that leave everything as it is, access times too. */
  static boolean mayChange(Call call) {
    ReadOnly readOnly = METHODS.get(call.method()).getAnnotation(ReadOnly.class);
    return readOnly == null ? !call.method().matches("(get|list).*") : readOnly.atimeAffected();
  }

  Answer send(Call call) {
    Method method = METHODS.get(call.method());
    Client client = clients.get(call.user());
    Object[] arguments = Arrays.stream(call.arguments()).map(this::spell).toArray();
    try {
      return new Answer(method.invoke(method.getDeclaringClass() == Client.class ? client : client.namenode, arguments), timeline);
    } catch (InvocationTargetException failed) {
      return new Answer(failed.getCause(), timeline);
    } catch (IllegalAccessException | IllegalArgumentException misuse) {
      throw new IllegalStateException(call.toString(), misuse);
    }
  }

  /** A lease that lapsed would let another writer in, on one cluster first. */
  void renewLeases() throws IOException {
    for (Client client : clients.values()) {
      client.namenode.renewLease(client.dfs.getClientName(), null);
    }
    for (String holder : FileCalls.HOLDERS) {
      clients.get(Choices.SUPERUSER).namenode.renewLease(holder, null);
    }
  }

  void abandonStreams() {
    clients.values().forEach(Client::abandon);
  }

  private Object spell(Object argument) {
    if (argument instanceof Name[] names) {
      return Arrays.stream(names).map(this::spell).toArray(String[]::new);
    } else if (argument instanceof Name name) {
      return name.spelling().replace(Name.INODE, "/.reserved/.inodes/" + ownInode.applyAsLong(name.inode()));
    }
    return argument;
  }
}
