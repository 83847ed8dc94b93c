  <configuration  xmlns:xi="http://www.w3.org/2001/XInclude">

  <property><name>fs.azure.user.agent.prefix</name><value>User-Agent: APN/1.0</value></property>
  <property><name>fs.defaultFS</name><value>hdfs://mycluster</value><final>true</final></property>
  <property><name>fs.s3a.multipart.size</name><value>67108864</value></property>
  <property><name>fs.trash.interval</name><value>360</value></property>
  <property><name>ha.failover-controller.active-standby-elector.zk.op.retries</name><value>120</value></property>
  <property><name>ha.zookeeper.quorum</name><value>${site.network}.1:2181,${site.network}.2:2181,${site.network}.3:2181</value></property>
  <property><name>hadoop.http.authentication.simple.anonymous.allowed</name><value>true</value></property>
  <property><name>hadoop.http.authentication.type</name><value>simple</value></property>
  <property><name>hadoop.http.cross-origin.allowed-origins</name><value>*</value></property>
  <property><name>hadoop.http.filter.initializers</name><value>org.apache.hadoop.security.AuthenticationFilterInitializer,org.apache.hadoop.security.HttpCrossOriginFilterInitializer</value></property>
  <property><name>hadoop.proxyuser.hdfs.groups</name><value>*</value></property>
  <property><name>hadoop.proxyuser.hdfs.hosts</name><value>*</value></property>
  <property><name>hadoop.proxyuser.hive.groups</name><value>*</value></property>
  <property><name>hadoop.proxyuser.hive.hosts</name><value>${site.network}.1,${site.network}.2</value></property>
  <property><name>hadoop.security.auth_to_local</name><value>DEFAULT</value></property>
  <property><name>hadoop.security.authentication</name><value>simple</value></property>
  <property><name>hadoop.security.authorization</name><value>false</value></property>
  <property><name>hadoop.security.instrumentation.requires.admin</name><value>false</value></property>
  <property><name>hadoop.security.key.provider.path</name><value></value></property>
  <property><name>io.compression.codecs</name><value>org.apache.hadoop.io.compress.GzipCodec,org.apache.hadoop.io.compress.SnappyCodec</value></property>
  <property><name>io.file.buffer.size</name><value>131072</value></property>
  <property><name>ipc.client.connect.max.retries</name><value>50</value></property>
  <property><name>ipc.server.tcpnodelay</name><value>true</value></property>
  <property><name>mapreduce.jobtracker.webinterface.trusted</name><value>false</value></property>
</configuration>
