package cloud

import "slices"

// gpusBeforeTuring are the NVIDIA models older than Turing that the clouds offer.
var gpusBeforeTuring = []string{"K520", "K80", "M60", "P4", "P100", "V100"}

// SupportsOpenDriver reports whether NVIDIA's open kernel modules support a GPU model, such as "T4". They need Turing or later.
// The default GPU images have only those modules, so a machine with an older GPU gets the plain image.
func SupportsOpenDriver(model string) bool { return !slices.Contains(gpusBeforeTuring, model) }
