// The JSON that the NameNode sends, as far as the page reads it. Only the type checker loads this file.

/**
 * @typedef {"safe" | "attention" | "read_only" | "at_risk" | "unknown" | "outage" | "missing"} Answer
 * @typedef {{answer: Answer, text: string, advice: string}} Finding
 * @typedef {"good" | "warn" | "bad" | "info" | "plain"} Tone
 */

/**
 * @typedef {object} Overview
 * @property {number} now_millis
 * @property {string} nameservice
 * @property {"http" | "https"} scheme
 * @property {boolean} uses_kerberos
 * @property {{answer: Answer, findings: Finding[]}} verdict
 * @property {string} source
 * @property {Member[]} namenodes
 * @property {Term[]} terms
 * @property {Point[]} points
 */

/**
 * @typedef {object} Member
 * @property {string} id
 * @property {string} rpc
 * @property {string} http
 * @property {boolean} is_own
 * @property {Vitals?} vitals
 * @property {string?} silence
 * @property {number?} heard_millis
 */

/**
 * @typedef {object} Vitals
 * @property {string} version
 * @property {number} started_millis
 * @property {string} state
 * @property {string?} detail
 * @property {string} cluster_id
 * @property {number} txid
 * @property {number} behind
 * @property {number?} epoch
 * @property {boolean} has_lease
 * @property {{manual: boolean}?} safe_mode
 * @property {string?} start_obstacle
 * @property {number} inodes
 * @property {number} blocks
 * @property {number} open_files
 * @property {number} snapshots
 * @property {number} short_blocks
 * @property {Stats} stats
 * @property {{txid: number, bytes: number, at_millis: number}?} checkpoint
 * @property {Journal?} journal
 */

/**
 * @typedef {Record<"capacity" | "used" | "remaining", number>} Space
 * @typedef {Space & Record<"missing_blocks" | "endangered_blocks" | "corrupt_blocks", number>} Stats
 * @typedef {{nodes: JournalNode[], members: number, sound: number, has_majority: boolean}} Journal
 * @typedef {{address: string, trouble: string?, txid: number?, lag: number?}} JournalNode
 * @typedef {{per_second: number, p50: number?, p99: number?}} Summary
 * @typedef {{at_millis: number, reads: Summary, changes: Summary}} Point
 */

/**
 * @typedef {object} Term
 * @property {string} namenode
 * @property {number} epoch
 * @property {number} at_millis
 * @property {"itself" | "election" | "operator"} chooser
 * @property {"first" | "handover" | "takeover"} succession
 */

/**
 * @typedef {object} DataNode
 * @property {string} uuid
 * @property {string} host
 * @property {string} ip
 * @property {number} transfer_port
 * @property {string} rack
 * @property {"heard" | "silent" | "dead"} contact
 * @property {string} duty
 * @property {number} silence_seconds
 * @property {number} capacity
 * @property {number} used
 * @property {number} remaining
 * @property {number} disks
 * @property {number} replicas
 * @property {number} transfers
 * @property {number} holdouts
 */

/**
 * @typedef {object} FileStatus
 * @property {string} pathSuffix
 * @property {"FILE" | "DIRECTORY"} type
 * @property {string} permission
 * @property {boolean} [aclBit]
 * @property {string} owner
 * @property {string} group
 * @property {number} length
 * @property {number} replication
 * @property {number} blockSize
 * @property {number} childrenNum
 * @property {number} modificationTime
 */

/** @typedef {{offset: number, length: number, corrupt: boolean, topologyPaths: string[]}} BlockLocation */

export {};
