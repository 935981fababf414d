<?xml version="1.0"?>
<!DOCTYPE Configure PUBLIC "-//Jetty//Configure//EN" "https://jetty.org/configure_10_0.dtd">
<!-- What Iceberg's RESTCatalogServer.main() wires up, but on loopback: that main() listens on every interface. -->
<Configure id="Server" class="org.eclipse.jetty.server.Server">
  <Call id="catalog" class="org.apache.iceberg.CatalogUtil" name="loadCatalog">
    <Arg>org.apache.iceberg.jdbc.JdbcCatalog</Arg>
    <Arg>lake</Arg>
    <Arg><Map>
      <Entry><Item>uri</Item><Item>jdbc:sqlite:<Property name="dir"/>/catalog.db?busy_timeout=30000&amp;synchronous=OFF</Item></Entry>
      <Entry><Item>warehouse</Item><Item>file://<Property name="dir"/>/warehouse</Item></Entry>
      <Entry><Item>io-impl</Item><Item>org.apache.iceberg.io.ResolvingFileIO</Item></Entry>
      <Entry><Item>jdbc.schema-version</Item><Item>V1</Item></Entry>
      <Entry><Item>clients</Item><Item>1</Item></Entry>
      <Entry><Item>s3.endpoint</Item><Item><Property name="s3"/></Item></Entry>
      <Entry><Item>s3.access-key-id</Item><Item><Property name="key"/></Item></Entry>
      <Entry><Item>s3.secret-access-key</Item><Item><Property name="secret"/></Item></Entry>
      <Entry><Item>client.region</Item><Item><Property name="region"/></Item></Entry>
      <Entry><Item>s3.path-style-access</Item><Item>true</Item></Entry>
    </Map></Arg>
    <Arg><New class="org.apache.hadoop.conf.Configuration"/></Arg>
  </Call>
  <Call name="addConnector"><Arg>
    <New class="org.eclipse.jetty.server.ServerConnector">
      <Arg><Ref refid="Server"/></Arg>
      <Set name="host">127.0.0.1</Set>
      <Set name="port"><Property name="port"/></Set>
    </New>
  </Arg></Call>
  <Set name="handler">
    <New class="org.eclipse.jetty.ee10.servlet.ServletContextHandler">
      <Call name="addServlet">
        <Arg><New class="org.apache.iceberg.rest.RESTCatalogServlet">
          <Arg><New class="org.apache.iceberg.rest.RESTCatalogAdapter"><Arg><Ref refid="catalog"/></Arg></New></Arg>
        </New></Arg>
        <Arg>/*</Arg>
      </Call>
    </New>
  </Set>
</Configure>
