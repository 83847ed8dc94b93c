<?xml version="1.0"?>
<?xml-stylesheet type="text/xsl" href="configuration.xsl"?>

<configuration>
  <property><name>dfs.namenode.rpc-bind-host</name><value>${site.any}</value></property>
  <property><name>dfs.namenode.http-bind-host</name><value>${site.any}</value></property>
  <property><name>dfs.block.access.token.enable</name><value>false</value></property>
  <property><name>dfs.namenode.datanode.registration.ip-hostname-check</name><value>false</value></property>
  <property><name>dfs.safemode.extension</name><value>0</value></property>
  <property><name>dfs.safemode.min.datanodes</name><value>1</value></property>
  <property><name>dfs.permissions.superusergroup</name><value>hadoop</value></property>
  <property><name>dfs.replication</name><value>1</value></property>
  <property><name>dfs.webhdfs.enabled</name><value>true</value></property>
</configuration>
