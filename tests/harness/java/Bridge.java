import com.google.gson.Gson;
import com.google.gson.JsonArray;
import com.google.gson.JsonElement;
import com.google.gson.JsonObject;
import com.google.gson.JsonPrimitive;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.io.PrintWriter;
import java.io.StringWriter;
import java.lang.invoke.MethodType;
import java.lang.reflect.Array;
import java.lang.reflect.Constructor;
import java.lang.reflect.Executable;
import java.lang.reflect.InvocationTargetException;
import java.lang.reflect.Method;
import java.nio.charset.StandardCharsets;
import java.security.PrivilegedAction;
import java.util.ArrayList;
import java.util.Arrays;
import java.util.Base64;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.stream.IntStream;
import org.apache.hadoop.fs.Path;
import org.apache.hadoop.fs.permission.FsPermission;
import org.apache.hadoop.ipc.RemoteException;
import org.apache.hadoop.security.UserGroupInformation;

/**
 * Calls Java methods for jvm.py: a line of JSON in, a line of JSON out.
 *
 * <p>A string also fits a Path or an enum, and a number an FsPermission. Results that JSON cannot
 * carry stay here, and Python gets a reference to them.
 */
public final class Bridge {
  private static final Gson GSON = new Gson();
  private static final Object NO_FIT = new Object();

  private final List<Object> objects = new ArrayList<>();

  private Bridge() {}

  public static void main(String[] unused) throws Exception {
    var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    var replies = new PrintStream(System.out, true, StandardCharsets.UTF_8);
    System.setOut(System.err);
    var bridge = new Bridge();
    for (String line; (line = requests.readLine()) != null; ) {
      replies.println(GSON.toJson(bridge.answerAsUser(GSON.fromJson(line, JsonObject.class))));
    }
    Runtime.getRuntime().halt(0);
  }

  private Map<String, Object> answerAsUser(JsonObject request) {
    var user = (UserGroupInformation) decode(request.get("user"), UserGroupInformation.class);
    return user == null ? answer(request) : user.doAs((PrivilegedAction<Map<String, Object>>) () -> answer(request));
  }

  private Map<String, Object> answer(JsonObject request) {
    Map<String, Object> reply = new HashMap<>();
    try {
      reply.put("result", encode(invoke(request)));
    } catch (InvocationTargetException wrapper) {
      reply.put("thrown", describe(wrapper.getCause()));
    } catch (ReflectiveOperationException misuse) {
      reply.put("thrown", describe(misuse));
    }
    return reply;
  }

  private static List<String> describe(Throwable thrown) {
    String name = thrown instanceof RemoteException remote ? remote.getClassName() : thrown.getClass().getName();
    var trace = new StringWriter();
    thrown.printStackTrace(new PrintWriter(trace));
    return List.of(name, String.valueOf(thrown.getMessage()), trace.toString());
  }

  private Object invoke(JsonObject request) throws ReflectiveOperationException {
    JsonPrimitive reference = request.getAsJsonPrimitive("target");
    Object target = reference.isNumber() ? objects.get(reference.getAsInt()) : null;
    Class<?> type = target != null ? target.getClass() : Class.forName(reference.getAsString());
    String name = request.get("method").getAsString();
    JsonArray given = request.getAsJsonArray("arguments");

    Map<Executable, Object[]> fitting = new HashMap<>();
    for (Executable candidate : name.equals("new") ? type.getConstructors() : type.getMethods()) {
      boolean named = !(candidate instanceof Method method) || method.getName().equals(name) && !method.isBridge();
      Class<?>[] wanted = candidate.getParameterTypes();
      if (named && wanted.length == given.size()) {
        Object[] values = IntStream.range(0, wanted.length).mapToObj(i -> decode(given.get(i), wanted[i])).toArray();
        if (!Arrays.asList(values).contains(NO_FIT)) {
          fitting.put(candidate, values);
        }
      }
    }
    if (fitting.size() != 1) {
      throw new NoSuchMethodException(type.getName() + "." + name + given + " fits " + fitting.keySet());
    }
    var call = fitting.entrySet().iterator().next();
    call.getKey().trySetAccessible();
    return call.getKey() instanceof Method method
        ? method.invoke(target, call.getValue())
        : ((Constructor<?>) call.getKey()).newInstance(call.getValue());
  }

  private Object decode(JsonElement json, Class<?> wanted) {
    if (json.isJsonNull()) {
      return wanted.isPrimitive() ? NO_FIT : null;
    }
    if (json.isJsonArray()) {
      return wanted.isArray() ? decodeArray(json.getAsJsonArray(), wanted.getComponentType()) : NO_FIT;
    }
    Object value = json.isJsonObject() ? decodeObject(json.getAsJsonObject()) : decodeScalar(json, wanted);
    return MethodType.methodType(wanted).wrap().returnType().isInstance(value) ? value : NO_FIT;
  }

  private Object decodeArray(JsonArray items, Class<?> wanted) {
    Object array = Array.newInstance(wanted, items.size());
    for (int i = 0; i < items.size(); i++) {
      Object item = decode(items.get(i), wanted);
      if (item == NO_FIT) {
        return NO_FIT;
      }
      Array.set(array, i, item);
    }
    return array;
  }

  private Object decodeObject(JsonObject json) {
    if (json.has("reference")) {
      return objects.get(json.get("reference").getAsInt());
    }
    if (json.has("bytes")) {
      return Base64.getDecoder().decode(json.get("bytes").getAsString());
    }
    return GSON.fromJson(json, Map.class);
  }

  private static Object decodeScalar(JsonElement json, Class<?> wanted) {
    JsonPrimitive scalar = json.getAsJsonPrimitive();
    if (scalar.isBoolean()) {
      return scalar.getAsBoolean();
    }
    if (scalar.isString()) {
      String text = scalar.getAsString();
      return wanted == Path.class ? new Path(text) : wanted.isEnum() ? GSON.fromJson(json, wanted) : text;
    }
    if (wanted == FsPermission.class) {
      return new FsPermission(scalar.getAsShort());
    }
    return List.of(short.class, int.class, long.class).contains(wanted) ? GSON.fromJson(json, wanted) : NO_FIT;
  }

  private Object encode(Object value) {
    if (value == null || value instanceof String || value instanceof Number || value instanceof Boolean) {
      return value;
    }
    if (value instanceof Enum<?> constant) {
      return constant.name();
    }
    if (value instanceof Path path) {
      return path.toUri().getPath();
    }
    if (value instanceof FsPermission permission) {
      return permission.toShort();
    }
    if (value instanceof byte[] bytes) {
      return Map.of("bytes", Base64.getEncoder().encodeToString(bytes));
    }
    if (value instanceof List<?> items) {
      return encode(items.toArray());
    }
    if (value.getClass().isArray()) {
      return IntStream.range(0, Array.getLength(value)).mapToObj(i -> encode(Array.get(value, i))).toList();
    }
    objects.add(value);
    return Map.of("reference", objects.size() - 1);
  }
}
