import java.io.File;
import java.io.OutputStream;
import java.nio.file.Files;
import java.nio.file.Path;
import org.apache.hadoop.conf.Configuration;
import org.apache.hadoop.hdfs.MiniDFSCluster;
import org.apache.hadoop.yarn.conf.YarnConfiguration;
import org.apache.hadoop.yarn.server.MiniYARNCluster;
import org.apache.log4j.BasicConfigurator;
import org.apache.log4j.Level;
import org.apache.log4j.Logger;

/** HDFS and YARN on loopback. Usage: MiniCluster FOLDER [NAME=VALUE...]; see hadoop.py. */
public class MiniCluster {
    public static void main(String[] arguments) throws Exception {
        BasicConfigurator.configure();
        Logger.getRootLogger().setLevel(Level.WARN);
        Thread.currentThread().setUncaughtExceptionHandler((thread, error) -> {
            error.printStackTrace();
            Runtime.getRuntime().halt(1);
        });
        Path folder = Path.of(arguments[0]);
        System.setProperty("test.build.data", folder.toString());
        Configuration conf = new YarnConfiguration();
        for (int n = 1; n < arguments.length; n++) {
            String[] pair = arguments[n].split("=", 2);
            conf.set(pair[0], pair[1]);
        }
        new MiniDFSCluster.Builder(conf, new File(arguments[0], "hdfs")).build().waitClusterUp();

        MiniYARNCluster yarn = new MiniYARNCluster("yarn", 1, 1, 1);
        yarn.init(conf);
        yarn.start();
        yarn.waitForNodeManagersToConnect(60_000);

        try (OutputStream file = Files.newOutputStream(folder.resolve("all.xml"))) {
            yarn.getConfig().writeXml(file);
        }
        System.out.println("The mini-cluster is up");
        Thread.currentThread().join();
    }
}
