# Time gstat's 100 conditional draws of log(zinc) on the meuse grid, from 40 neighbours. Needs $SGD_DATA.

suppressMessages(library(gstat))
read_set <- function(name) read.csv(file.path(Sys.getenv("SGD_DATA"), "geo", paste0(name, ".csv.gz")))
meuse <- read_set("meuse")
grid <- read_set("meuse_grid")
draw <- function() krige(log(zinc) ~ 1, ~ x + y, meuse, grid, vgm(0.7, "Exp", 450, 0.05), nsim = 100, nmax = 40, debug.level = 0)
seconds <- min(replicate(3, system.time(draw())[["user.self"]]))
cat(sprintf('{"seconds": %f}\n', seconds))
