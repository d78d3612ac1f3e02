/* The versions of what servers replicate and say to each other. They count apart from Paddock's releases.
 *
 * The replicated state has an active version, and whatever a version adds to the log, to a snapshot or to
 * the rules is used only once that version is active. The leader raises it when a feature first needs that,
 * and every member has said that it knows the version. Until then older servers can run beside newer ones,
 * and in their place. A message that changes no state needs only a receiver that knows its version.
 *
 * To add one: name it here, call cluster_use_version before its first use, have the machine refuse it below
 * that version, and add a row to docs/upgrading.md. */
#pragma once

enum version {
    VERSION_1 = 1,
    /* ENTRY_VERSION; ENTRY_MEMBERS; extended server lines in a reconfig; a seed may replace an unused tree;
       MESSAGE_MONITORING; a longer status; checkCzxid; raiseCounter; deleteSubtree; turns, with
       COMMAND_TAKE_TURN and MESSAGE_TURN_NOTE; COMMAND_FOLLOW; COMMAND_EVICT */
    VERSION_2,
    VERSION_NEWEST = VERSION_2,
};
