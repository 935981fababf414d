import java.nio.file.Path;
import java.util.Properties;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.configuration.ConfigurationUtils;
import org.apache.flink.configuration.TaskManagerOptions;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.table.api.Schema;
import org.apache.flink.table.api.TableDescriptor;
import org.apache.flink.table.api.TableEnvironment;

/** Appends a topic's records to an Iceberg table, on one MiniCluster that `flink.properties` sets up. */
public class FlinkJobs {
    private static final String SOURCE = "source.";

    public static void main(String[] arguments) {
        Jobs.serve(() -> {
            Configuration settings = ConfigurationUtils.createConfiguration(Jobs.read(Path.of("flink.properties")));
            MiniClusterConfiguration cluster = new MiniClusterConfiguration.Builder()
                    .setConfiguration(settings)
                    .setNumSlotsPerTaskManager(settings.get(TaskManagerOptions.NUM_TASK_SLOTS))
                    .build();
            new MiniCluster(cluster).start();
            TableEnvironment flink = TableEnvironment.create(settings);
            flink.executeSql("""
                    CREATE CATALOG lake WITH ('type' = 'iceberg', 'catalog-type' = 'hadoop', 'warehouse' = '%s')
                    """.formatted(Path.of("warehouse").toAbsolutePath()));
            return job -> ingest(flink, job);
        });
    }

    private static void ingest(TableEnvironment flink, Properties job) throws Exception {
        String table = job.getProperty("table");
        Schema declared = Schema.newBuilder().fromResolvedSchema(flink.from(table).getResolvedSchema()).build();
        TableDescriptor.Builder source = TableDescriptor.forConnector("kafka").schema(declared);
        for (String key : job.stringPropertyNames()) {
            if (key.startsWith(SOURCE)) {
                source.option(key.substring(SOURCE.length()), job.getProperty(key));
            }
        }
        flink.from(source.build()).executeInsert(table).await();
    }
}
