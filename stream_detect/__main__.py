from stream_detect.cli import main

main(prog_name="stream-detect")
