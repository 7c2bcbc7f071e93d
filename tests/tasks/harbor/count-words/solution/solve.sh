#!/bin/bash
install /solution/count-words /usr/local/bin/
count-words >count.txt
