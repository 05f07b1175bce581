import java.io.*;
import java.lang.reflect.InvocationTargetException;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.apache.kafka.common.utils.internals.Exit;

/**
 * Runs Kafka's command-line tools in one JVM, to save its start each time. A line of input is a class, its standard input
 * and its arguments, between tabs. A line of output is the exit code and, in base64, what the tool printed.
 */
public class RunTools {
  static class Exited extends Error {}

  static Integer exitCode;

  public static void main(String[] unused) throws Exception {
    PrintStream answers = System.out;
    BufferedReader commands = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    Exit.setShutdownHookAdder((name, hook) -> {});
    Exit.setExitProcedure((code, message) -> {
      if (exitCode == null) exitCode = code;
      throw new Exited();
    });
    for (String line; (line = commands.readLine()) != null; ) {
      String[] words = line.split("\t");
      ByteArrayOutputStream printed = new ByteArrayOutputStream();
      System.setOut(new PrintStream(printed, true));
      System.setErr(System.out);
      System.setIn(new ByteArrayInputStream(words[1].replace(';', '\n').getBytes(StandardCharsets.UTF_8)));
      exitCode = null;
      try {
        Object arguments = Arrays.copyOfRange(words, 2, words.length);
        Class.forName("org.apache.kafka.tools." + words[0]).getMethod("main", String[].class).invoke(null, arguments);
      } catch (InvocationTargetException thrown) {
        if (exitCode == null) {
          exitCode = 1;
          System.out.println(thrown.getCause());
        }
      }
      answers.println((exitCode == null ? 0 : exitCode) + " " + Base64.getEncoder().encodeToString(printed.toByteArray()));
    }
    Runtime.getRuntime().halt(0);
  }
}
