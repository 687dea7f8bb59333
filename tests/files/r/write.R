# Writes the simulated objects in this folder. The tests need no R.
#   Rscript write.R   (once with SeuratObject 4 and SingleCellExperiment, once with SeuratObject 5)
library(Matrix)
library(SeuratObject)

genes <- c("ACTB", "GAPDH", "CD4", "MALAT1", "LYZ")
cells <- paste0("cell", 1:6)
# The count of gene g in cell c is g * c modulo 7, or 0 if g + c is a multiple of 3.
dense <- outer(1:5, 1:6, function(g, c) ifelse((g + c) %% 3 == 0, 0, (g * c) %% 7))
dimnames(dense) <- list(genes, cells)
counts <- as(dense, "CsparseMatrix")
tags <- as(matrix(101:112, 2, dimnames = list(c("CD4", "CD8"), cells)) * 1, "CsparseMatrix")
pca <- matrix(1:12 / 4, 6, dimnames = list(cells, c("PC_1", "PC_2")))
meta <- data.frame(
  donor = c(1L, 1L, NA, 2L, 2L, 3L),
  arm = factor(c("well", "well", "well", "sick", NA, "sick"), levels = c("well", "sick")),
  note = c("Müller", NA, "a", "a", "b", "b"),
  passed = c(TRUE, NA, FALSE, TRUE, TRUE, TRUE),
  dose = c(0.5, NA, 1, 1, 2, 2),
  row.names = cells
)

annotated <- function(x) {
  x[["ADT"]] <- CreateAssayObject(tags)
  x[["pca"]] <- CreateDimReducObject(pca, key = "PC_", assay = "RNA")
  Idents(x) <- c("T", "B", "T", "B", "T", "T")
  x@misc$helper <- function(value) value + 1
  x
}

if (packageVersion("SeuratObject") >= "5.0.0") {
  x <- annotated(CreateSeuratObject(counts, meta.data = meta))
  LayerData(x, "data") <- log1p(counts)
  x[["RNA"]] <- split(x[["RNA"]], f = c("b", "a", "b", "a", "a", "b"))
  saveRDS(x, "seurat5_split.rds")
  first <- CreateSeuratObject(counts[1:4, 1:3])
  second <- CreateSeuratObject(counts[5:2, 4:6])
  saveRDS(merge(first, second), "seurat5_merged.rds", compress = "xz")

  # As from Read10X's list of feature types, with more versions of the genes.
  rownames(tags) <- c("CD4-ab", "CD8-ab")
  x <- CreateSeuratObject(list("Gene Expression" = counts, "Antibody Capture" = tags))
  x[["decontX"]] <- CreateAssay5Object(counts[5:1, ] * 2)
  x[["spliced"]] <- CreateAssay5Object(counts[1:4, ])
  VariableFeatures(x) <- c("LYZ", "GAPDH")
  saveRDS(x, "seurat5_assays.rds")

  # R turns numbers into text only when they are looked at, and saves them unconverted.
  x <- CreateSeuratObject(counts)
  x@meta.data$dose <- as.character(c(NA, 2, 0.1 + 0.2, 2, 2, 1e5))
  x@meta.data$donor <- as.character(c(1L, NA, 2L, 2L, 3L, 3L))
  saveRDS(x, "deferred.rds")

  # Like a saved plot, it holds an environment of R's own that only R can rebuild.
  helper <- paste
  save(counts, helper, file = "with_function.RData")
} else {
  x <- annotated(CreateSeuratObject(counts, meta.data = meta))
  x <- SetAssayData(x, "data", log1p(counts))
  DefaultAssay(x) <- "ADT"
  colours <- c("red", "blue")
  save(colours, x, file = "seurat4.rda", compress = "bzip2")
  saveRDS(list(ctrl = x, stim = x), "two_objects.rds")

  library(SingleCellExperiment)
  storage.mode(dense) <- "integer"
  sce <- SingleCellExperiment(
    list(logcounts = log1p(counts), counts = dense),
    colData = meta,
    rowData = data.frame(ID = paste0("E", 1:5), Type = c(rep("Gene Expression", 4), "Custom")),
    reducedDims = list(PCA = pca),
    altExps = list(ADT = SummarizedExperiment(list(counts = tags)))
  )
  saveRDS(sce, "sce.rds")
  saveRDS(counts, "matrix.rds", compress = FALSE)
  saveRDS(as.data.frame(t(dense)), "frame.rds")
  saveRDS(meta, "annotations.rds")
}
