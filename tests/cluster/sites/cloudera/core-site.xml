<?xml version="1.0" encoding="UTF-8"?>

<!--In the style of Cloudera Manager-->
<configuration>
  <property><name>fs.defaultFS</name><value>hdfs://nameservice1</value></property>
  <property><name>fs.trash.interval</name><value>1</value></property>
  <property><name>io.compression.codecs</name><value></value></property>
  <property><name>hadoop.security.authentication</name><value>simple</value></property>
  <property><name>hadoop.security.authorization</name><value>false</value></property>
  <property><name>hadoop.rpc.protection</name><value>authentication</value></property>
  <property><name>hadoop.security.auth_to_local</name><value>DEFAULT</value></property>
  <property><name>hadoop.proxyuser.oozie.hosts</name><value>*</value></property>
  <property><name>hadoop.proxyuser.oozie.groups</name><value>*</value></property>
  <property><name>hadoop.proxyuser.HTTP.hosts</name><value>*</value></property>
  <property><name>hadoop.proxyuser.HTTP.groups</name><value>*</value></property>
  <property><name>hadoop.security.group.mapping</name><value>org.apache.hadoop.security.ShellBasedUnixGroupsMapping</value></property>
  <property><name>hadoop.security.instrumentation.requires.admin</name><value>false</value></property>
  <property><name>io.file.buffer.size</name><value>65536</value></property>
  <property><name>hadoop.ssl.enabled</name><value>false</value></property>
  <property><name>hadoop.ssl.require.client.cert</name><value>false</value><final>true</final></property>
  <property><name>hadoop.ssl.keystores.factory.class</name><value>org.apache.hadoop.security.ssl.FileBasedKeyStoresFactory</value><final>true</final></property>
  <property><name>hadoop.ssl.server.conf</name><value>ssl-server.xml</value><final>true</final></property>
</configuration>
