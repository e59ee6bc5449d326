"""Shared by the tests of loading."""

PLAYS = "user,item,tag,plays,time\nann,x,rock,3,2020-01-01\nann,x,pop,1,2020-01-02\nbob,x,,2,\nbob,y,rock,,2021-01-01\n"
