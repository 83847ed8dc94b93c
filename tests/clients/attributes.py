"""ACLs and extended attributes through the Java client, in the shell's notation."""

ACL = "org.apache.hadoop.hdfs.protocol.AclException"


def modify_acl(fs, path, spec):
    fs.jvm.java_class("Hadoop").changeAcl(fs, "modify", path, spec)


def remove_acl_entries(fs, path, spec):
    fs.jvm.java_class("Hadoop").changeAcl(fs, "remove", path, spec)


def set_acl(fs, path, spec):
    fs.jvm.java_class("Hadoop").changeAcl(fs, "set", path, spec)


def acl(fs, path):
    """The mode, and the entries that it does not stand for."""
    status = fs.getAclStatus(path)
    return status.getPermission(), ",".join(entry.toString() for entry in status.getEntries())


def xattrs(fs, path):
    return {name: fs.getXAttr(path, name) for name in fs.listXAttrs(path)}
