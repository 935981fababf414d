import static org.apache.spark.sql.functions.col;
import static org.apache.spark.sql.functions.from_json;
import static org.apache.spark.sql.functions.max_by;

import java.nio.file.Path;
import java.util.Properties;
import org.apache.hadoop.fs.RawLocalFileSystem;
import org.apache.spark.api.java.function.VoidFunction2;
import org.apache.spark.sql.Column;
import org.apache.spark.sql.Dataset;
import org.apache.spark.sql.Row;
import org.apache.spark.sql.SparkSession;
import org.apache.spark.sql.streaming.DataStreamReader;
import org.apache.spark.sql.streaming.DataStreamWriter;
import org.apache.spark.sql.streaming.Trigger;
import org.apache.spark.sql.types.DataType;

/** Appends a topic's records to an Iceberg table, or merges them into it. */
public class SparkJobs {
    private static final String SOURCE = "source.";

    /** Iceberg's scans ask for a scheme, which Hadoop's file system without checksums does not have. */
    public static class LocalFiles extends RawLocalFileSystem {
        @Override
        public String getScheme() {
            return "file";
        }
    }

    public static void main(String[] arguments) {
        Jobs.serve(() -> {
            SparkSession spark = SparkSession.builder().appName("bench").getOrCreate();
            return job -> ingest(spark, job);
        });
    }

    private static void ingest(SparkSession spark, Properties job) throws Exception {
        DataStreamReader source = spark.readStream().format("kafka");
        for (String key : job.stringPropertyNames()) {
            if (key.startsWith(SOURCE)) {
                source.option(key.substring(SOURCE.length()), job.getProperty(key));
            }
        }
        String table = job.getProperty("table");
        Column row = from_json(col("value").cast("string"), DataType.fromDDL(job.getProperty("schema"))).as("row");
        DataStreamWriter<Row> writer = job.containsKey("merge")
                ? merging(source.load().select(row, col("offset")), table, job.getProperty("merge"))
                : appending(source.load().select(row));
        writer.option("checkpointLocation", Path.of(table).toAbsolutePath().toString()).trigger(Trigger.AvailableNow());
        (job.containsKey("merge") ? writer.start() : writer.toTable(table)).awaitTermination();
    }

    private static DataStreamWriter<Row> appending(Dataset<Row> records) {
        return records.select("row.*").writeStream().format("iceberg").option("fanout-enabled", "true");
    }

    /** Each key keeps to one Kafka partition, so its last change has the greatest offset. */
    private static DataStreamWriter<Row> merging(Dataset<Row> changes, String table, String mode) {
        // A copy that keeps the join's partitions saves a second shuffle of the whole table.
        String distribution = mode.equals("copy-on-write") ? "none" : "hash";
        changes.sparkSession().sql("""
                ALTER TABLE %s SET TBLPROPERTIES ('write.merge.mode' = '%s', 'write.merge.distribution-mode' = '%s')
                """.formatted(table, mode, distribution));
        VoidFunction2<Dataset<Row>, Long> merge = (batch, number) -> {
            Dataset<Row> latest = batch.groupBy(col("row.id"))
                    .agg(max_by(col("row"), col("offset")).as("row"))
                    .select("row.*")
                    .persist();
            latest.hint("shuffle_hash").as("latest")
                    .mergeInto(table, col(table + ".id").equalTo(col("latest.id")))
                    .whenMatched().updateAll()
                    .whenNotMatched().insertAll()
                    .merge();
            latest.unpersist();
        };
        return changes.writeStream().foreachBatch(merge);
    }
}
