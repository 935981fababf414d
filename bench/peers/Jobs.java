import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import java.util.concurrent.Callable;

/** Runs each `job.properties` that appears and then deletes it, all in one JVM, so that the JIT stays warm. */
class Jobs {
    interface Engine {
        void run(Properties job) throws Exception;
    }

    static void serve(Callable<Engine> start) {
        try {
            Engine engine = start.call();
            Path file = Path.of("job.properties");
            while (true) {
                if (Files.exists(file)) {
                    engine.run(read(file));
                    Files.delete(file);
                }
                Thread.sleep(100);
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            // Only the end of the log is shown.
            for (Throwable cause = failure; cause != null; cause = cause.getCause()) {
                System.err.println(cause);
            }
            System.exit(1);
        }
    }

    static Properties read(Path file) throws Exception {
        Properties properties = new Properties();
        try (Reader reader = Files.newBufferedReader(file)) {
            properties.load(reader);
        }
        return properties;
    }
}
