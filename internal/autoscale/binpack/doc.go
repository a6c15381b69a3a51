// Package binpack decides which nodes to launch so that pending demand fits at the lowest cost.
//
// The package is pure. It does no I/O and reads no clock, and the order of the input does not change the launches.
// [Pack] turns a [Problem] into a [Plan]. [MarkInfeasible] then finds the unmet demand that can never fit.
//
// # The model
//
// Pack first converts the Problem into a model (model.go) that counts equal things together.
// Planning time therefore depends on the number of distinct shapes and nodes, and not on the number of tasks.
//
//   - A machine is one Ray node, running or still to be launched. One [Node] of the Problem can stand for many machines.
//   - An item is one shape of task or bundle, and a unit is one task or bundle of that shape (workload.go).
//   - An offering is an instance type in a zone on a market, which one group can launch. The model keeps only those
//     for which the group has none that is as cheap and as good for this demand (offerings.go).
//   - A node class stands for the machines that match the same selectors (node_class.go).
//   - A workload is demand that must fit at the same time. The pending tasks and placement groups form one workload,
//     which uses free capacity. Each capacity constraint is another workload, which uses total capacity.
//   - The headroom is the amount that is left under each group's limit and each of the cluster's limits (headroom.go).
//
// The packer minimises one number (cost.go). In order of importance, it penalises unmet demand, fallback selectors,
// launches from groups of lower priority, and the price of the launches.
//
// # Placing a workload
//
// The packer launches each group's minimum (minimums.go), and then places the workloads one after the other (solve.go).
// Usually a workload fits on the existing machines, and a greedy pass is enough (greedy.go).
// Otherwise the packer splits the items into batches (batches.go), and treats each batch as a cutting-stock problem
// (cutting_stock.go). A pattern is the contents of one machine, and the problem is to choose the number of machines
// for each pattern. The steps are:
//
//  1. Solve the linear relaxation, which allows fractional machines, by column generation (relaxation.go).
//     The simplex method prices the items (simplex.go), and a knapsack search finds better patterns at those prices
//     (knapsack.go).
//  2. Round the result to whole machines, and repeat step 1 for the remaining units.
//  3. Improve the rounded solution by local search (local_search.go).
//  4. Repack the most wasteful launches by branch and bound (exact_search.go).
//
// With hundreds of offerings, these steps work on a shortlist of them (shortlist.go).
//
// After the last batch, the packer places any remaining units greedily. It then drops each launch whose tasks fit on
// the other machines (redundant.go). If only part of a placement group fits, the packer places the workload again
// without that group (placement_groups.go).
//
// Every search has a budget of steps (budget.go), so the plan is not always the optimum. It is always valid, because
// every search adds units through machineLoad, which knows what fits on a machine (machine_load.go).
//
// # Stable plans
//
// The autoscaler calls Pack again while the launched nodes are booting, and that call must launch nothing more.
// A bounded search could miss the tight packing that it found a moment ago, so Pack guards against that (pack.go).
//
// # Allowing for Ray
//
// Ray does not follow the plan: a node that joins takes whatever pending tasks fit it. The autoscaler therefore lets small
// nodes join first (join_order.go), and calls [PackForRay]. For a small launch, that estimates how often Ray would leave
// tasks over (ray_model.go), and searches for nodes that cost less once the second launch is counted (ray_search.go).
//
// # Reporting
//
// Finally spot launches are spread over equal offerings (spread.go).
// The solution is mapped back to the entries of the Problem (report.go), and each unmet entry gets a reason
// (explain.go). MarkInfeasible places each unmet entry alone on an idle cluster (infeasible.go). If the limits
// prevent that, it computes the values that would be enough (limits_to_raise.go).
package binpack
