#include "diagnose/sockets/socket_table.h"

#include <netinet/in.h>

struct socket_table *socket_table_new(const struct target *target, int64_t deadline)
{
    struct socket_table *table = xcalloc(1, sizeof(*table));
    sock_diag_open(&table->diag, target, deadline);
    table->local.diag = &table->diag;
    table->tcp = (struct inet_sockets){&table->diag, IPPROTO_TCP};
    table->udp = (struct inet_sockets){&table->diag, IPPROTO_UDP};
    return table;
}

void socket_table_free(struct socket_table *table)
{
    if (!table)
        return;
    cleanup_close(&table->diag.netlink);
    unix_sockets_free(&table->local);
    inet_sockets_free(&table->tcp);
    inet_sockets_free(&table->udp);
    free(table);
}

struct socket_ends socket_table_ends(struct socket_table *table, const char *protocol,
                                     uint64_t inode, struct arena *arena)
{
    if (starts_with(protocol, "UNIX"))
        return unix_socket_ends(&table->local, inode, arena);
    // Multipath TCP shows its first path under the same inode.
    protocol += starts_with(protocol, "MPTCP") ? strlen("MP") : 0;
    if (starts_with(protocol, "TCP") || starts_with(protocol, "UDP"))
        return inet_socket_ends(protocol[0] == 'T' ? &table->tcp : &table->udp, inode, arena);
    const char *text = arena_printf(arena, "%s%ssocket", protocol, protocol[0] ? " " : "");
    return (struct socket_ends){text, text, ""};
}
