from flowpath_edge.cli.main import main

main(prog_name="flowpath-edge")
