"""Files that are being written, through Java's stream or below it."""

from drivers import BLOCK


def start_writing(fs, path, data):
    out = fs.create(path)
    out.write(data)
    out.hflush()
    return out


class BareWriter:
    """A writer's calls to the NameNode, without the stream that hides their answers."""

    def __init__(self, namenode, path):
        flags = namenode.jvm.java_class("Hadoop").createFlags(["CREATE"])
        versions = ["ENCRYPTION_ZONES"]
        status = namenode.create(path, 0o644, "holder", flags, False, 3, BLOCK, versions, None, None)
        self.namenode, self.path, self.inode = namenode, path, status.getFileId()

    def add_block(self, excluded=None, client="holder"):
        return self.namenode.addBlock(self.path, client, None, excluded, self.inode, None, None)

    def abandon(self, located):
        self.namenode.abandonBlock(located.getBlock(), self.inode, self.path, "holder")

    def complete(self, client="holder"):
        return self.namenode.complete(self.path, client, None, self.inode)


def addresses(located):
    return {node.getXferAddr() for node in located.getLocations()}
