<?xml version="1.0"?>
<?xml-stylesheet type="text/xsl" href="configuration.xsl"?>

<configuration>
  <property><name>fs.default.name</name><value>hdfs://${site.network}.1:8020</value></property>
  <property><name>hadoop.tmp.dir</name><value>${site.disks}/cache</value></property>
  <property><name>hadoop.security.authentication</name><value>simple</value></property>
  <property><name>hadoop.proxyuser.httpfs.hosts</name><value>localhost,127.0.0.1</value></property>
  <property><name>hadoop.proxyuser.httpfs.groups</name><value>hudson,testuser,root,hadoop,jenkins,oozie,hive,httpfs,hue,users</value></property>
</configuration>
