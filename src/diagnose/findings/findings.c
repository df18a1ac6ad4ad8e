#include "diagnose/findings/findings.h"

#include "diagnose/findings/cycles.h"
#include "diagnose/findings/queues.h"

void derive_findings(struct report *report, bool is_hung, struct findings *findings)
{
    struct derivation work = {report, findings};
    wait_graph_build(&work.graph, report, false);
    size_t count = work.graph.nodes.count;
    AUTO_FREE(bool) flags = xcalloc(3, count + 1);
    if (count) {
        work.can_move = flags;
        work.accounted = flags + count;
        work.in_finding = flags + 2 * count;
        find_cycles(&work);
        find_standstills(&work);
        find_pileups(&work);
        find_chain(&work, is_hung);
    }
    wait_graph_free(&work.graph);
}
