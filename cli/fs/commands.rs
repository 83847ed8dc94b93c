//! Every command: its name, its arguments, its help, and the function that runs it.

use anyhow::Result;
use futures::{FutureExt, future::LocalBoxFuture};

use super::{
    acls, contents, copy, count, display, find, help, inspect, ls, names, permissions, remove, shell::Shell,
    snapshots, space, trash, xattrs,
};

pub struct Command {
    pub name: &'static str,
    usage: &'static str,
    pub help: &'static str,
    pub run: for<'a> fn(&'a Shell, Vec<String>) -> LocalBoxFuture<'a, Result<()>>,
}

impl Command {
    pub fn form(&self) -> String {
        format!("-{} {}", self.name, self.usage)
    }
}

/// The arguments for the command that replaces an old one.
fn renamed(shell: &Shell, replacement: &str, flag: &str, mut words: Vec<String>) -> Vec<String> {
    shell.warn(format_args!("DEPRECATED: Please use '{replacement}' instead."));
    words.insert(0, flag.into());
    words
}

pub const COMMANDS: &[Command] = &[
    Command {
        name: "appendToFile",
        usage: "[-n] <localsrc> ... <dst>",
        help: "Add local files, or standard input (-), to the end of a file, which is made if missing.\n\
               -n  start a new block",
        run: |shell, words| contents::append(shell, words).boxed_local(),
    },
    Command {
        name: "cat",
        usage: "[-ignoreCrc] <src> ...",
        help: "Write files to standard output.\n-ignoreCrc  return damaged bytes as they are",
        run: |shell, words| display::cat(shell, words).boxed_local(),
    },
    Command {
        name: "checksum",
        usage: "[-v] <src> ...",
        help: "Print each file's checksum, of the kind that dfs.checksum.combine.mode names.\n\
               -v  add the block size",
        run: |shell, words| inspect::checksum(shell, words).boxed_local(),
    },
    Command {
        name: "chgrp",
        usage: "[-R] GROUP PATH...",
        help: "Change the group.\n-R  descend into directories",
        run: |shell, words| permissions::chgrp(shell, words).boxed_local(),
    },
    Command {
        name: "chmod",
        usage: "[-R] <MODE[,MODE]... | OCTALMODE> PATH...",
        help: "Change the mode, to three octal digits (1777 with the sticky bit) or by clauses such as\n\
               u+w,go=rX. Of two clauses about the same users, only the later one counts.\n\
               -R  descend into directories",
        run: |shell, words| permissions::chmod(shell, words).boxed_local(),
    },
    Command {
        name: "chown",
        usage: "[-R] [OWNER][:[GROUP]] PATH...",
        help: "Change the owner, the group or both.\n-R  descend into directories",
        run: |shell, words| permissions::chown(shell, words).boxed_local(),
    },
    Command {
        name: "concat",
        usage: "<target path> <src path> <src path> ...",
        help: "Move the sources' blocks to the end of the target, and delete the sources. All must be in\n\
               one directory.",
        run: |shell, words| contents::concat(shell, words).boxed_local(),
    },
    Command {
        name: "copyFromLocal",
        usage: "[-f] [-p] [-l] [-d] [-t <thread count>] [-q <thread pool queue size>] <localsrc> ... <dst>",
        help: "The same as -put.",
        run: |shell, words| copy::put(shell, words).boxed_local(),
    },
    Command {
        name: "copyToLocal",
        usage: "[-f] [-p] [-crc] [-ignoreCrc] [-t <thread count>] [-q <thread pool queue size>] <src> ... <localdst>",
        help: "The same as -get.",
        run: |shell, words| copy::get(shell, words).boxed_local(),
    },
    Command {
        name: "count",
        usage: "[-q] [-h] [-v] [-t [<storage type>]] [-u] [-x] [-e] [-s] <path> ...",
        help: "Count directories, files and bytes.\n\
               -q  put the quotas, and what is left of them, in front\n\
               -u  show the quotas alone\n\
               -t  with -q or -u, show the quotas of these storage types instead (a list with commas, or all)\n\
               -h  use K, M and G\n\
               -v  add a header\n\
               -x  leave out what only snapshots hold\n\
               -s  add what only snapshots hold\n\
               -e  add the erasure coding policy",
        run: |shell, words| count::run(shell, words).boxed_local(),
    },
    Command {
        name: "cp",
        usage: "[-f] [-p | -p[topax]] [-d] [-t <thread count>] [-q <thread pool queue size>] <src> ... <dst>",
        help: "Copy files and trees, within a file system or between two.\n\
               -f    overwrite\n\
               -p    keep (t)imes, (o)wners, (p)ermissions, (a)CLs or e(x)tended attributes; alone it is -ptop\n\
               -d    write under the final name\n\
               -t N  copy N files at once (16)\n\
               -q N  accepted, and has no effect",
        run: |shell, words| copy::cp(shell, words).boxed_local(),
    },
    Command {
        name: "createSnapshot",
        usage: "<snapshotDir> [<snapshotName>]",
        help: "Take a snapshot of a directory that allows them. The default name is the time.",
        run: |shell, words| snapshots::create(shell, words).boxed_local(),
    },
    Command {
        name: "deleteSnapshot",
        usage: "<snapshotDir> <snapshotName>",
        help: "Delete a snapshot.",
        run: |shell, words| snapshots::delete(shell, words).boxed_local(),
    },
    Command {
        name: "df",
        usage: "[-h] [<path> ...]",
        help: "Show the capacity, use and free space of each path's file system.\n-h  use K, M and G",
        run: |shell, words| space::df(shell, words).boxed_local(),
    },
    Command {
        name: "du",
        usage: "[-s] [-h] [-v] [-x] <path> ...",
        help: "Show the size of each entry, and its size with all replicas.\n\
               -s  total each path\n\
               -h  use K, M and G\n\
               -v  add a header\n\
               -x  leave out what only snapshots hold",
        run: |shell, words| space::du(shell, words).boxed_local(),
    },
    Command {
        name: "dus",
        usage: "<path> ...",
        help: "An old name for -du -s.",
        run: |shell, words| space::du(shell, renamed(shell, "du -s", "-s", words)).boxed_local(),
    },
    Command {
        name: "expunge",
        usage: "[-immediate] [-fs <path>]",
        help: "Delete your trash's expired checkpoints, and make a new one of what was deleted since the last.\n\
               -immediate  delete all of it\n\
               -fs URI     use that file system",
        run: |shell, words| trash::expunge(shell, words).boxed_local(),
    },
    Command {
        name: "find",
        usage: "<path> ... <expression> ...",
        help: "Try an expression on everything under the paths. Its terms run from the left until one fails;\n\
               -a or -and may stand between them. Without -print or -print0, what passes is printed.\n\
               -name GLOB, -iname GLOB  test the last name; -iname ignores case\n\
               -print, -print0          print the path, and a line end or a zero byte",
        run: |shell, words| find::run(shell, words).boxed_local(),
    },
    Command {
        name: "get",
        usage: "[-f] [-p] [-crc] [-ignoreCrc] [-t <thread count>] [-q <thread pool queue size>] <src> ... <localdst>",
        help: "Copy files and trees to the local disk.\n\
               -f    overwrite\n\
               -p    keep times, owners and modes\n\
               -crc  write Hadoop's .NAME.crc beside each file\n\
               -t N  copy N files at once (16)\n\
               -q N  accepted, and has no effect\n\
               -ignoreCrc  return damaged bytes as they are",
        run: |shell, words| copy::get(shell, words).boxed_local(),
    },
    Command {
        name: "getfacl",
        usage: "[-R] <path>",
        help: "Show the access control list, and a directory's default one.\n\
               -R  descend into directories",
        run: |shell, words| acls::get(shell, words).boxed_local(),
    },
    Command {
        name: "getfattr",
        usage: "[-R] {-n name | -d} [-e en] <path>",
        help: "Show extended attributes.\n\
               -n  this one\n\
               -d  all of them\n\
               -e  write values as text, hex or base64\n\
               -R  descend into directories",
        run: |shell, words| xattrs::get(shell, words).boxed_local(),
    },
    Command {
        name: "getmerge",
        usage: "[-nl] [-skip-empty-file] <src> <localdst>",
        help: "Join files, or the files of directories, into one local file.\n\
               -nl               end each with a line end\n\
               -skip-empty-file  but not the empty ones",
        run: |shell, words| contents::merge(shell, words).boxed_local(),
    },
    Command {
        name: "head",
        usage: "<file>",
        help: "Write the first 1,024 bytes of a file.",
        run: |shell, words| display::head(shell, words).boxed_local(),
    },
    Command {
        name: "help",
        usage: "[cmd ...]",
        help: "Explain these commands, or all.",
        run: |shell, words| help(shell, words, true).boxed_local(),
    },
    Command {
        name: "ls",
        usage: "[-C] [-d] [-h] [-q] [-R] [-t] [-S] [-r] [-u] [-e] [<path> ...]",
        help: "List directories: mode, replicas, owner, group, size, time and path.\n\
               -C  show paths only\n\
               -d  list a directory itself\n\
               -h  use K, M and G\n\
               -q  show ? for unprintable characters\n\
               -R  descend into directories, in the order of names\n\
               -t  put the newest first\n\
               -S  put the largest first\n\
               -r  reverse the order\n\
               -u  use access times\n\
               -e  add the erasure coding policy",
        run: |shell, words| ls::run(shell, words).boxed_local(),
    },
    Command {
        name: "lsr",
        usage: "[<path> ...]",
        help: "An old name for -ls -R.",
        run: |shell, words| ls::run(shell, renamed(shell, "ls -R", "-R", words)).boxed_local(),
    },
    Command {
        name: "mkdir",
        usage: "[-p] <path> ...",
        help: "Make directories.\n-p  make parents too, and accept a directory that exists",
        run: |shell, words| names::mkdir(shell, words).boxed_local(),
    },
    Command {
        name: "moveFromLocal",
        usage: "[-f] [-p] [-l] [-d] <localsrc> ... <dst>",
        help: "Like -put, and delete each source once its copy is whole.",
        run: |shell, words| copy::move_from_local(shell, words).boxed_local(),
    },
    Command {
        name: "moveToLocal",
        usage: "<src> <localdst>",
        help: "Refused, as in Hadoop. Use -get, then -rm.",
        run: |_, _| copy::move_to_local().boxed_local(),
    },
    Command {
        name: "mv",
        usage: "<src> ... <dst>",
        help: "Rename, or move into a directory, within one file system. It never overwrites.",
        run: |shell, words| names::mv(shell, words).boxed_local(),
    },
    Command {
        name: "put",
        usage: "[-f] [-p] [-l] [-d] [-t <thread count>] [-q <thread pool queue size>] <localsrc> ... <dst>",
        help: "Store local files and trees, or standard input (-).\n\
               -f    overwrite\n\
               -p    keep times, owners and modes\n\
               -l    keep one replica\n\
               -d    write under the final name\n\
               -t N  copy N files at once (16)\n\
               -q N  accepted, and has no effect",
        run: |shell, words| copy::put(shell, words).boxed_local(),
    },
    Command {
        name: "renameSnapshot",
        usage: "<snapshotDir> <oldName> <newName>",
        help: "Rename a snapshot.",
        run: |shell, words| snapshots::rename(shell, words).boxed_local(),
    },
    Command {
        name: "rm",
        usage: "[-f] [-r|-R] [-skipTrash] [-safely] <src> ...",
        help: "Delete, or move to the trash if fs.trash.interval is set.\n\
               -f          ignore missing paths\n\
               -r, -R      take directories\n\
               -skipTrash  delete at once\n\
               -safely     ask before deleting many files",
        run: |shell, words| remove::rm(shell, words).boxed_local(),
    },
    Command {
        name: "rmdir",
        usage: "[--ignore-fail-on-non-empty] <dir> ...",
        help: "Delete empty directories. With the flag, those that are not empty are no error.",
        run: |shell, words| remove::rmdir(shell, words).boxed_local(),
    },
    Command {
        name: "rmr",
        usage: "<src> ...",
        help: "An old name for -rm -r.",
        run: |shell, words| remove::rm(shell, renamed(shell, "-rm -r", "-r", words)).boxed_local(),
    },
    Command {
        name: "setfacl",
        usage: "[-R] [{-b|-k} {-m|-x <acl_spec>} <path>]|[--set <acl_spec> <path>]",
        help: "Change the access control list. A spec is entries with commas: user:ann:rw-,default:group::r-x.\n\
               -m     add or change these entries\n\
               -x     remove these entries, which are given without permissions\n\
               --set  replace all entries\n\
               -k     remove the default entries\n\
               -b     remove all but the mode\n\
               -R  descend into directories",
        run: |shell, words| acls::set(shell, words).boxed_local(),
    },
    Command {
        name: "setfattr",
        usage: "{-n name [-v value] | -x name} <path>",
        help: "Set (-n) or remove (-x) an extended attribute. A value is text, or text in double quotes, or\n\
               hex after 0x, or base64 after 0s.",
        run: |shell, words| xattrs::set(shell, words).boxed_local(),
    },
    Command {
        name: "setrep",
        usage: "[-R] [-w] <rep> <path> ...",
        help: "Set the number of replicas of files, and of all files under directories.\n\
               -w  wait until every block has that many\n\
               -R  accepted, and has no effect",
        run: |shell, words| contents::set_replication(shell, words).boxed_local(),
    },
    Command {
        name: "stat",
        usage: "[format] <path> ...",
        help: "Print a line for each path. The format's default is %y.\n\
               %n name, %F kind, %b bytes, %o block size, %r replicas, %u owner, %g group,\n\
               %a and %A mode in octal and in letters, %y and %x times of change and access in UTC,\n\
               %Y and %X the same in milliseconds\n\
               -R  descend into directories",
        run: |shell, words| inspect::stat(shell, words).boxed_local(),
    },
    Command {
        name: "tail",
        usage: "[-f] [-s <sleep interval>] <file>",
        help: "Write the last 1,024 bytes of a file.\n\
               -f  go on to write what is added\n\
               -s  look for more every so many milliseconds (5000)",
        run: |shell, words| display::tail(shell, words).boxed_local(),
    },
    Command {
        name: "test",
        usage: "-[defswrz] <path>",
        help: "Exit with 0 if the path (e)xists, is a (d)irectory, is a (f)ile, has a (s)ize, has (z)ero\n\
               length, or may be (r)ead or (w)ritten; otherwise with 1.",
        run: |shell, words| inspect::test(shell, words).boxed_local(),
    },
    Command {
        name: "text",
        usage: "[-ignoreCrc] <src> ...",
        help: "Like -cat, and decode gzip, SequenceFiles, and files named .deflate, .bz2, .snappy, .lz4 or .zst.",
        run: |shell, words| display::text(shell, words).boxed_local(),
    },
    Command {
        name: "touch",
        usage: "[-a] [-m] [-t TIMESTAMP (yyyyMMdd:HHmmss) ] [-c] <path> ...",
        help: "Set times to now, and make missing files.\n\
               -a  only the access time\n\
               -m  only the time of change\n\
               -t  to this local time\n\
               -c  make no file",
        run: |shell, words| names::touch(shell, words).boxed_local(),
    },
    Command {
        name: "touchz",
        usage: "<path> ...",
        help: "Make empty files. One that exists must be empty.",
        run: |shell, words| names::touchz(shell, words).boxed_local(),
    },
    Command {
        name: "truncate",
        usage: "[-w] <length> <path> ...",
        help: "Cut files to a length.\n-w  wait until their last blocks are cut",
        run: |shell, words| contents::truncate(shell, words).boxed_local(),
    },
    Command {
        name: "usage",
        usage: "[cmd ...]",
        help: "Show the arguments of these commands, or of all.",
        run: |shell, words| help(shell, words, false).boxed_local(),
    },
];
