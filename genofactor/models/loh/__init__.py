"""Loss of heterozygosity in a tumour, called along the genome."""
