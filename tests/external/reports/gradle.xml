<?xml version="1.0" encoding="UTF-8"?>
<!-- With the test-retry plugin and without mergeReruns, each try is a testcase. -->
<testsuite name="shop.RefundTest" tests="8" skipped="1" failures="5" errors="0" hostname="runner" time="0.3">
  <properties/>
  <testcase name="passes()" classname="shop.RefundTest" time="0.01"/>
  <testcase name="fails()" classname="shop.RefundTest" time="0.01"><failure message="wrong" type="org.opentest4j.AssertionFailedError"/></testcase>
  <testcase name="flaky()" classname="shop.RefundTest" time="0.01"><failure message="wrong" type="org.opentest4j.AssertionFailedError"/></testcase>
  <testcase name="raises()" classname="shop.RefundTest" time="0.01"><failure message="refused" type="java.net.ConnectException"/></testcase>
  <testcase name="skips()" classname="shop.RefundTest" time="0.0"><skipped/></testcase>
  <testcase name="fails()" classname="shop.RefundTest" time="0.01"><failure message="wrong" type="org.opentest4j.AssertionFailedError"/></testcase>
  <testcase name="flaky()" classname="shop.RefundTest" time="0.01"/>
  <testcase name="raises()" classname="shop.RefundTest" time="0.01"><failure message="refused" type="java.net.ConnectException"/></testcase>
  <system-out><![CDATA[]]></system-out>
</testsuite>
