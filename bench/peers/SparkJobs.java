import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;

import java.io.Reader;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.Properties;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.DataStreamReader;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataType;

/** Runs each `job.properties` that appears and then deletes it, all in one JVM, so that the JIT stays warm. */
public class SparkJobs {
    private static final String SOURCE = "source.";

    public static void main(String[] arguments) {
        try {
            SparkSession spark = SparkSession.builder().appName("bench").getOrCreate();
            Path file = Path.of("job.properties");
            while (true) {
                if (Files.exists(file)) {
                    Properties job = new Properties();
                    try (Reader reader = Files.newBufferedReader(file)) {
                        job.load(reader);
                    }
                    ingest(spark, job);
                    Files.delete(file);
                }
                Thread.sleep(100);
            }
        } catch (Throwable failure) {
            failure.printStackTrace();
            System.exit(1);
        }
    }

    private static void ingest(SparkSession spark, Properties job) throws Exception {
        DataStreamReader source = spark.readStream().format("kafka");
        for (String key : job.stringPropertyNames()) {
            if (key.startsWith(SOURCE)) {
                source.option(key.substring(SOURCE.length()), job.getProperty(key));
            }
        }
        source.load()
                .select(from_json(col("value").cast("string"), DataType.fromDDL(job.getProperty("schema"))).as("row"))
                .select("row.*")
                .writeStream()
                .format("iceberg")
                .option("fanout-enabled", "true")
                .option("checkpointLocation", Path.of(job.getProperty("table")).toAbsolutePath().toString())
                .trigger(Trigger.AvailableNow())
                .toTable(job.getProperty("table"))
                .awaitTermination();
    }
}
